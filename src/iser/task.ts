import type { RemoteRegion, ScatterList } from "../index.js";
import type { BufferPool } from "./buffer-pool.js";
import type { Datamover } from "./datamover.js";
import { FINAL, Opcode, type Pdu, Response, Violation } from "./pdu.js";
import { type Nexus, prepare } from "./scsi/commands.js";
import type { Disk, Operation } from "./scsi/operation.js";
import { CheckCondition, Sense, senseData } from "./scsi/sense.js";
import type { Terms } from "./text-keys.js";

const Status = { good: 0x00, checkCondition: 0x02, taskAborted: 0x40 } as const;
const Flag = { read: 0x40, write: 0x20, overflow: 0x04, underflow: 0x02 } as const;
const ORDERED = 2;
const EXPECTED_LENGTH = 20;
const CDB = 32;
const DATA_OFFSET = 40;
const RESIDUAL = 44;

/** What the tasks of a session share. */
export interface TaskHost {
  readonly mover: Datamover;
  readonly pool: BufferPool;
  readonly disk: Disk;
  readonly nexus: Nexus;
  readonly terms: Terms;
  /** The initiator may use the task's tag and its place in the window again. */
  onAnswered(task: Task): void;
  report(message: string): void;
}

/** One SCSI command, from its arrival to its response (RFC 7145 7.3). */
export class Task {
  readonly #expectedLength: number;
  /** The write data that came unasked, inside the command and behind it. */
  readonly #unsolicited: Buffer[] = [];
  #unsolicitedLength = 0;
  readonly #burstEnded: Promise<void>;
  #endBurst: (() => void) | undefined;
  #aborted: "quietly" | "withStatus" | undefined;
  #answered = false;

  constructor(
    readonly command: Pdu,
    private readonly host: TaskHost,
  ) {
    const { immediateData, unsolicitedData } = host.terms;
    this.#expectedLength = command.word(EXPECTED_LENGTH);
    this.#burstEnded = new Promise((resolve) => {
      this.#endBurst = resolve;
    });
    if (command.data.length > 0 && !immediateData)
      throw new Violation("sent immediate data, though ImmediateData is No");
    if (!(command.flags & FINAL) && !unsolicitedData)
      throw new Violation("announced unsolicited data, though InitialR2T is Yes");
    this.#takeData(command);
  }

  get isOrdered(): boolean {
    return (this.command.flags & 7) === ORDERED;
  }

  takeDataOut(pdu: Pdu): void {
    if (this.#aborted !== undefined) return;
    if (this.#endBurst === undefined || pdu.word(DATA_OFFSET) !== this.#unsolicitedLength) {
      throw new Violation(`sent Data-Out for offset ${pdu.word(DATA_OFFSET)}, which was not due`);
    }
    this.#takeData(pdu);
  }

  /** It starts nothing more. Only a task that another initiator has aborted gets a status (SAM-5 5.6). */
  abort(how: "quietly" | "withStatus"): void {
    this.#aborted ??= how;
    this.#endBurst?.();
  }

  /** Starts once `turn` has resolved. It rejects only with what ends the session. */
  async run(turn: Promise<unknown>): Promise<void> {
    const { command, host } = this;
    await Promise.all([turn, this.#burstEnded]);
    try {
      if (this.#aborted === undefined) {
        const operation = prepare(command.header.subarray(CDB), command.isForLun0, host.disk, host.nexus);
        await (operation.direction === "in" ? this.#runRead(operation) : this.#runWrite(operation));
      }
      if (!this.#answered) await this.#respond(Status.taskAborted, 0);
    } catch (error) {
      if (!(error instanceof CheckCondition)) throw error;
      if (error.cause !== undefined) host.report(`met trouble with the image: ${error.message}`);
      await this.#respond(Status.checkCondition, 0, error.sense);
    }
  }

  #takeData({ data, flags }: Pdu): void {
    if (data.length > 0) this.#unsolicited.push(data);
    this.#unsolicitedLength += data.length;
    const allowed = Math.min(this.host.terms.firstBurst, this.#room(Flag.write));
    if (this.#unsolicitedLength > allowed)
      throw new Violation(`sent ${this.#unsolicitedLength} bytes unasked, where ${allowed} were allowed`);
    if (!(flags & FINAL)) return;
    this.#endBurst?.();
    this.#endBurst = undefined;
  }

  /** How many bytes the initiator expects to move in one direction. */
  #room(direction: number): number {
    return this.command.flags & direction ? this.#expectedLength : 0;
  }

  #lent(command: "read" | "write", length: number): RemoteRegion {
    const lent = this.command.lent(command, length);
    if (lent === undefined) throw new Violation(`lent no memory for a ${command} of ${length} bytes`);
    return lent;
  }

  #runRead({ length, run }: Operation): Promise<void> {
    return this.host.pool.use(length, async (list, bytes) => {
      if (this.#aborted !== undefined) return;
      await run(bytes);
      await this.#respond(Status.good, length, undefined, list.slice(0, Math.min(length, this.#room(Flag.read))));
    });
  }

  async #runWrite({ length, run }: Operation): Promise<void> {
    const { pool, mover, terms } = this.host;
    const atHand = Math.min(length, this.#unsolicitedLength);
    if (length > this.#room(Flag.write)) throw new CheckCondition(Sense.invalidInformationUnit);
    await pool.use(length - atHand, async (list, bytes) => {
      if (list.length > 0 && this.#aborted === undefined) {
        const skipped = terms.lendsWholeBuffer ? atHand : 0;
        await mover.connection.transfer("read", list, this.#lent("write", length).slice(skipped));
      }
      if (this.#aborted !== undefined) return;
      await run([Buffer.concat(this.#unsolicited, atHand), ...bytes]);
    });
    await this.#respond(Status.good, length);
  }

  /** @param length The bytes that the command had to move. */
  async #respond(outcome: number, length: number, sense?: Sense, data?: ScatterList): Promise<void> {
    const { command, host } = this;
    this.#answered = true;
    host.onAnswered(this);
    if (this.#aborted === "quietly") return;
    if (this.#aborted !== undefined) return host.mover.send(this.#response(Status.taskAborted, 0));
    const response = this.#response(outcome, length, sense);
    if (data?.length) await host.mover.sendWithData(response, data, this.#lent("read", data.length));
    else await host.mover.send(response, (command.lent("read", 0) ?? command.lent("write", 0))?.rkey);
  }

  #response(status: number, length: number, sense?: Sense): Response {
    const bytes = sense === undefined ? undefined : senseData(sense);
    const excess = length - this.#room(Flag.read | Flag.write);
    const flags = FINAL | (excess > 0 ? Flag.overflow : excess < 0 ? Flag.underflow : 0);
    return new Response(
      Opcode.scsiResponse,
      this.command.taskTag,
      bytes && Buffer.concat([Buffer.of(0, bytes.length), bytes]),
    )
      .setBytes(1, [flags, 0, status])
      .set(RESIDUAL, Math.abs(excess));
  }
}
