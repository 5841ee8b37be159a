import { isRdmaError } from "../index.js";
import type { Datamover } from "./datamover.js";
import { type Admission, Login, PORTAL_GROUP, type Policy } from "./login.js";
import { CONTINUE, Field, NO_TAG, Opcode, type Pdu, Response, Violation } from "./pdu.js";
import type { Disk } from "./scsi/operation.js";
import { Sense } from "./scsi/sense.js";
import { TaskSet } from "./task-set.js";
import { decodeKeys, encodeKeys, type Keys } from "./text-keys.js";

/** A login must be over by the second of these ticks. After that, one silent tick earns a ping, and three the end. */
const TICK_MS = 10_000;
const LOGIN_TICKS = 2;
const SILENT_TICKS = 3;
/** How long our last response may take to leave. */
const FAREWELL_MS = 2000;

const RejectReason = { protocolError: 4, notSupported: 5 } as const;
const Management = {
  abortTask: 1,
  abortTaskSet: 2,
  clearTaskSet: 4,
  unitReset: 5,
  warmReset: 6,
  coldReset: 7,
  reassign: 8,
} as const;
const Outcome = { complete: 0, noSuchTask: 1, noSuchLun: 2, cannotReassign: 4, notSupported: 5 } as const;
const FOR_RECOVERY = 2;

/** What a session needs of its target. */
export interface SessionHost {
  readonly policy: Policy;
  readonly disk: Disk;
  readonly sessions: ReadonlySet<Session>;
  report(message: string): void;
}

/** One initiator's connection, which is also its session, from the login to the end. */
export class Session {
  /** Resolves when it has ended, and holds nothing more. */
  readonly over: Promise<void>;
  #admission: Admission | undefined;
  #tasks: TaskSet | undefined;
  /** Why it ended. */
  #ending: string | undefined;
  #ticks = 0;

  constructor(
    private readonly mover: Datamover,
    private readonly host: SessionHost,
  ) {
    this.over = this.#serve();
  }

  /** @param why Completes a sentence about the initiator. */
  end(why: string, grace = 0): Promise<void> {
    this.#ending ??= why;
    void this.#tasks?.abortAll("quietly");
    void this.mover.connection.close({ signal: grace > 0 ? AbortSignal.timeout(grace) : AbortSignal.abort() });
    return this.over;
  }

  async #serve(): Promise<void> {
    const watchdog = setInterval(() => this.#tick(), TICK_MS);
    const login = new Login(this.host.policy);
    try {
      for await (const pdu of this.mover.receive()) {
        if (this.#ending !== undefined) break;
        await (this.#admission === undefined ? this.#logIn(login, pdu) : this.#take(pdu));
      }
    } catch (error) {
      this.#fail(error as Error);
    }
    clearInterval(watchdog);
    void this.end("disconnected", FAREWELL_MS);
    await Promise.all([this.#tasks?.abortAll("quietly"), this.mover.connection.close()]);
    this.#report(this.#ending as string);
  }

  async #logIn(login: Login, request: Pdu): Promise<void> {
    const response = login.answer(request);
    const { admission, failure } = login;
    if (admission !== undefined && !admission.isDiscovery) await this.#begin(admission);
    this.#admission = admission;
    if (admission !== undefined) this.#ticks = 0;
    if (failure !== undefined) this.#ending ??= `was refused, since it ${failure.message}`;
    await this.mover.send(response);
    if (failure !== undefined) throw failure;
  }

  /** An initiator that returns takes the place of its old session, whose writes must not land later (RFC 7143 6.3.5). */
  async #begin(admission: Admission): Promise<void> {
    const { initiator, isid, terms } = admission;
    const replaced = this.#others.filter(
      (other) => other.#admission?.initiator === initiator && other.#admission.isid === isid,
    );
    this.#tasks = new TaskSet(
      this.mover,
      this.host.disk,
      terms,
      (message) => this.#report(message),
      (error) => this.#fail(error),
    );
    this.#admission = admission;
    await Promise.all(replaced.map((other) => other.end("has logged in again")));
    this.#report("logged in");
  }

  /** The other sessions that have the disk. */
  get #others(): Session[] {
    return [...this.host.sessions].filter((other) => other !== this && other.#tasks !== undefined);
  }

  async #take(pdu: Pdu): Promise<void> {
    const { mover } = this;
    const tasks = this.#tasks;
    this.#ticks = 0;
    if (pdu.opcode === Opcode.dataOut) return tasks?.takeDataOut(pdu);
    if (pdu.opcode > Opcode.logout) return mover.send(reject(pdu, RejectReason.notSupported));
    if (!mover.admit(pdu)) return;
    if (pdu.opcode === Opcode.scsiCommand && tasks !== undefined) return tasks.start(pdu);
    if (pdu.opcode === Opcode.nopOut && pdu.taskTag === NO_TAG) return mover.retire(pdu);
    const response = await this.#answer(pdu);
    mover.retire(pdu);
    const loggedOut = response.header[0] === Opcode.logoutResponse && response.header[2] === 0;
    if (loggedOut) this.#ending ??= "logged out";
    await mover.send(response);
    if (loggedOut) void this.end("logged out", FAREWELL_MS);
    if (pdu.opcode !== Opcode.taskManagement || (pdu.flags & 0x7f) !== Management.coldReset || tasks === undefined)
      return;
    for (const session of [this, ...this.#others]) void session.end("was ended by a cold reset", FAREWELL_MS);
  }

  async #answer(pdu: Pdu): Promise<Response> {
    const { opcode, taskTag, flags } = pdu;
    const tasks = this.#tasks;
    if (opcode === Opcode.nopOut) {
      return new Response(Opcode.nopIn, taskTag, pdu.data.subarray(0, this.#admission?.terms.maxSegment)).set(
        Field.transferTag,
        NO_TAG,
      );
    }
    if (opcode === Opcode.text && !(flags & CONTINUE)) {
      return new Response(Opcode.textResponse, taskTag, this.#answerText(decodeKeys(pdu.data))).set(
        Field.transferTag,
        NO_TAG,
      );
    }
    if (opcode === Opcode.logout) {
      const wantsRecovery = (flags & 0x7f) === FOR_RECOVERY;
      if (!wantsRecovery) await tasks?.abortAll("quietly");
      return new Response(Opcode.logoutResponse, taskTag).setBytes(2, [wantsRecovery ? 2 : 0]);
    }
    if (opcode !== Opcode.taskManagement || tasks === undefined) return reject(pdu, RejectReason.protocolError);
    return new Response(Opcode.taskManagementResponse, taskTag).setBytes(2, [await this.#manage(pdu, tasks)]);
  }

  /** Only SendTargets can be asked once logged in (RFC 7143 appendix C). */
  #answerText(asked: Keys): Buffer {
    const { name } = this.host.policy;
    const { localAddress, localPort } = this.mover.connection;
    const answers: Keys = new Map(
      [...asked.keys()].flatMap((key) => (key === "SendTargets" ? [] : [[key, "NotUnderstood"]])),
    );
    if (["all", "", name].includes(asked.get("SendTargets")?.toLowerCase() as string)) {
      const host = localAddress.includes(":") ? `[${localAddress}]` : localAddress;
      answers.set("TargetName", name).set("TargetAddress", `${host}:${localPort},${PORTAL_GROUP}`);
    }
    const text = encodeKeys(answers);
    if (text.length > (this.#admission?.terms.maxSegment as number))
      throw new Violation("asked more than one response can answer");
    return text;
  }

  /** RFC 7143 11.5. */
  async #manage(request: Pdu, tasks: TaskSet): Promise<number> {
    const action = request.flags & 0x7f;
    if (action <= Management.unitReset && !request.isForLun0) return Outcome.noSuchLun;
    switch (action) {
      case Management.abortTask:
        return (await tasks.abortOne(request.word(Field.transferTag))) ? Outcome.complete : Outcome.noSuchTask;
      case Management.abortTaskSet:
        await tasks.abortAll("quietly");
        return Outcome.complete;
      case Management.clearTaskSet:
      case Management.unitReset:
      case Management.warmReset:
      case Management.coldReset: {
        const all = [tasks, ...this.#others.map((other) => other.#tasks as TaskSet)];
        if (action !== Management.clearTaskSet) for (const { nexus } of all) nexus.unitAttention = Sense.wasReset;
        await Promise.all(all.map((each) => each.abortAll(each === tasks ? "quietly" : "withStatus")));
        return Outcome.complete;
      }
      default:
        return action === Management.reassign ? Outcome.cannotReassign : Outcome.notSupported;
    }
  }

  #tick(): void {
    this.#ticks++;
    if (this.#admission === undefined) {
      if (this.#ticks >= LOGIN_TICKS) void this.end(`did not log in within ${(LOGIN_TICKS * TICK_MS) / 1000} s`);
    } else if (this.#ticks > SILENT_TICKS) {
      void this.end(`has vanished: it was silent for ${(SILENT_TICKS * TICK_MS) / 1000} s`);
    } else if (this.#ticks === 2 && this.#tasks !== undefined) {
      this.mover.send(new Response(Opcode.nopIn, NO_TAG).set(Field.transferTag, 1)).catch((error) => this.#fail(error));
    }
  }

  #fail(error: Error): void {
    if (error instanceof Violation) void this.end(`was dropped, since it ${error.message}`, FAREWELL_MS);
    else void this.end(isRdmaError(error, "ERR_RDMA_DISCONNECTED") ? "disconnected" : `was lost: ${error.message}`);
  }

  #report(event: string): void {
    const { remoteAddress } = this.mover.connection;
    const who = this.#admission === undefined ? "An initiator" : this.#admission.initiator;
    this.host.report(`${who} at ${remoteAddress} ${event}`);
  }
}

function reject(pdu: Pdu, reason: number): Response {
  return new Response(Opcode.reject, NO_TAG, pdu.header).setBytes(2, [reason]);
}
