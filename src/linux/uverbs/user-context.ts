import type { AsyncEvent, AsyncEventType } from "../../core/events.js";
import type {
  Provider,
  ProviderAh,
  ProviderCq,
  ProviderMr,
  ProviderMw,
  ProviderPd,
  ProviderQp,
  ProviderSrq,
} from "../../core/provider.js";
import type { Context, Resource } from "../../core/resource.js";
import { EventCode } from "../../core/verbs-enums.js";
import type { Call } from "../call.js";
import { Checker } from "../check/checker.js";
import type { Opener } from "../device-file.js";
import { Handles } from "../handles.js";
import { AddressSpaces } from "../process-memory.js";
import type { ValueOf } from "../struct.js";
import { AsyncEventRecord, type QpDest } from "../uapi/verbs.js";
import type { Doorbells } from "./doorbells.js";
import { EventFile, EventSource } from "./event-file.js";
import { type SharedRing, UnmappedRings } from "./shared-ring.js";

const EVENT_CODES: Readonly<Record<AsyncEventType, number>> = {
  cqError: EventCode.cqErr,
  qpFatal: EventCode.qpFatal,
  qpRequestError: EventCode.qpReqErr,
  qpAccessError: EventCode.qpAccessErr,
  communicationEstablished: EventCode.commEst,
  sqDrained: EventCode.sqDrained,
  portActive: EventCode.portActive,
  portError: EventCode.portErr,
  srqLimitReached: EventCode.srqLimitReached,
  lastWqeReached: EventCode.qpLastWqeReached,
};

const PORT = 1n;
/** Posting a receive makes no call, so a QP in error is looked at this often for receives to flush. */
const FLUSH_POLL_MS = 10;

/** An object whose ring is replaced when it is resized. */
interface Resizable<Object> {
  readonly object: Object;
  readonly ring: () => SharedRing;
}

interface UserCq extends Resizable<ProviderCq> {
  readonly notifications: EventSource | undefined;
}

interface UserQp {
  readonly object: ProviderQp;
  readonly signalAll: boolean;
  /** The address as the program gave it, with the fields that the device does not use. */
  dest?: ValueOf<typeof QpDest>;
}

/** All that a program has made with one `ibv_context`. */
export class UserContext {
  readonly provider: Provider;
  readonly context: Context;
  readonly pds = new Handles<ProviderPd>();
  readonly mrs = new Handles<ProviderMr>();
  readonly mws = new Handles<ProviderMw>();
  readonly ahs = new Handles<ProviderAh>();
  readonly cqs = new Handles<UserCq>();
  readonly srqs = new Handles<Resizable<ProviderSrq>>();
  readonly qps = new Handles<UserQp>();
  /** By the inode of the program's end. */
  readonly channels = new Map<number, EventFile>();
  readonly rings = new UnmappedRings();
  readonly addressSpaces = new AddressSpaces();
  /** Only under --check. */
  readonly checker: Checker | undefined;
  readonly #asyncFile: EventFile;
  readonly #eventSources = new Map<Resource, EventSource>();
  readonly #failedQps = new Set<ProviderQp>();
  #flushTimer: NodeJS.Timeout | undefined;

  /** Hands the async event file to the program in the reply to `call`. */
  constructor(
    readonly opener: Opener,
    readonly doorbells: Doorbells,
    call: Call,
  ) {
    this.provider = opener.provider;
    this.#asyncFile = new EventFile(call, () => {}, { held: true });
    this.context = opener.createContext((event) => this.#report(event));
    this.checker = opener.isChecked ? new Checker(this.context, (finding) => opener.report(finding)) : undefined;
  }

  /** From now on the object's events go to the program, under its handle for it. */
  reportEventsOf(object: Resource, userHandle: bigint): void {
    this.#eventSources.set(object, new EventSource(this.#asyncFile, userHandle));
  }

  /** Destroys such an object, and returns how many of its events the program has read. */
  destroy(object: Resource): number {
    object.destroy();
    const read = this.#eventSources.get(object)?.end() ?? 0;
    this.#eventSources.delete(object);
    return read;
  }

  keepFlushing(qp: ProviderQp): void {
    this.#failedQps.add(qp);
    this.#flushTimer ??= setInterval(() => this.#flush(), FLUSH_POLL_MS);
  }

  close(): void {
    clearInterval(this.#flushTimer);
    const leftovers = this.checker?.describeLeftovers();
    if (leftovers !== undefined) this.opener.explain(leftovers);
    this.context.close();
    for (const file of [this.#asyncFile, ...this.channels.values()]) file.close();
  }

  #flush(): void {
    for (const qp of this.#failedQps) {
      if (qp.state === "error") qp.ringDoorbell();
      else this.#failedQps.delete(qp);
    }
    if (this.#failedQps.size > 0) return;
    clearInterval(this.#flushTimer);
    this.#flushTimer = undefined;
  }

  #report({ type, resource }: AsyncEvent): void {
    const source = resource && this.#eventSources.get(resource);
    const record = AsyncEventRecord.encode({ element: source?.userHandle ?? PORT, event_type: EVENT_CODES[type] });
    (source ?? this.#asyncFile).post(record);
  }
}
