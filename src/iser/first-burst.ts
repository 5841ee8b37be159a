import { FINAL, type Pdu, Violation } from "./pdu.js";
import type { Terms } from "./text-keys.js";

const DATA_OFFSET = 40;

/** The write data that comes unasked, inside a command and in Data-Out PDUs behind it (RFC 7143 4.2.5.2). */
export class FirstBurst {
  /** Resolves when all of it is here. */
  readonly ended: Promise<void>;
  #end: (() => void) | undefined;
  readonly #allowed: number;
  readonly #bytes: Buffer;
  #length = 0;

  /** @param writeLength How many bytes the initiator has for the command. */
  constructor(command: Pdu, writeLength: number, terms: Terms) {
    const hasMore = !(command.flags & FINAL);
    if (command.data.length > 0 && !terms.immediateData)
      throw new Violation("sent immediate data, though ImmediateData is No");
    if (hasMore && !terms.unsolicitedData) throw new Violation("announced unsolicited data, though InitialR2T is Yes");
    if (hasMore && writeLength === 0) throw new Violation("announced unsolicited data, with nothing to write");
    this.#allowed = Math.min(terms.firstBurst, writeLength);
    this.#bytes = hasMore ? Buffer.alloc(this.#allowed) : command.data;
    this.ended = new Promise((resolve) => {
      this.#end = resolve;
    });
    this.#append(command);
  }

  get data(): Buffer {
    return this.#bytes.subarray(0, this.#length);
  }

  takeDataOut(pdu: Pdu): void {
    const offset = pdu.word(DATA_OFFSET);
    if (this.#end === undefined || offset !== this.#length)
      throw new Violation(`sent Data-Out for offset ${offset}, which was not due`);
    this.#append(pdu);
  }

  #append({ data, flags }: Pdu): void {
    const length = this.#length + data.length;
    if (length > this.#allowed)
      throw new Violation(`sent ${length} bytes unasked, where ${this.#allowed} were allowed`);
    if (data !== this.#bytes) data.copy(this.#bytes, this.#length);
    this.#length = length;
    if (!(flags & FINAL)) return;
    this.#end?.();
    this.#end = undefined;
  }
}
