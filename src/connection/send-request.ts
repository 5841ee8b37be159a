import { isUint8Array } from "node:util/types";
import { checkLimit, invalidArgument } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import { Access } from "../core/access.js";
import { LIMITS } from "../core/limits.js";
import { SendFlags } from "../core/work-request.js";
import { MemoryRegion, ScatterList } from "../verbs/memory-region.js";
import type { ProtectionDomain } from "../verbs/protection-domain.js";
import type { QueuePair } from "../verbs/queue-pair.js";
import type { LocalData, LocalMemory } from "../verbs/request-builder.js";
import { doNothing } from "./abort.js";

/** The local end of a transfer. A plain Uint8Array is registered for as long as the request takes. */
export type LocalBytes = MemoryRegion | ScatterList | Uint8Array;

/** Every send request has this id, which no receive has. They complete in order. */
export const SEND_ID = LIMITS.maxQpWr;

/** Puts a request on the QP. `local` is registered memory, unless `flags` says inline. */
export type Post = (qp: QueuePair, local: LocalMemory, length: number, flags: number) => void;

export interface RequestOptions {
  readonly signal?: AbortSignal;
  readonly fence?: boolean;
}

export function lengthOf(local: LocalBytes): number {
  if (local instanceof MemoryRegion || local instanceof ScatterList || isUint8Array(local)) {
    return checkLimit("The request's length", local.length, 0, LIMITS.maxMessageSize);
  }
  throw invalidArgument("The local data", "a Uint8Array, a MemoryRegion or a ScatterList", local);
}

/** What a region needs for a READ to land in it. */
function sinkRight({ device }: ProtectionDomain): "localWrite" | "remoteWrite" {
  return device.query().capabilities.readNeedsRemoteWrite ? "remoteWrite" : "localWrite";
}

/** A request from its call until its promise settles. */
export class SendRequest {
  posted = false;
  settled = false;
  unwatch = doNothing;
  readonly #length: number;
  #borrowed: MemoryRegion | undefined;

  /** @param fetches Whether `local` is written to. */
  constructor(
    private readonly local: LocalBytes,
    private readonly fetches: boolean,
    private readonly postTo: Post,
    readonly signal: AbortSignal | undefined,
    private readonly fenced: boolean,
    private readonly resolve: () => void,
    private readonly reject: (reason: unknown) => void,
  ) {
    this.#length = lengthOf(local);
  }

  /** What it throws is this request's trouble alone: nothing has reached the QP. */
  post(qp: QueuePair, pd: ProtectionDomain): void {
    this.signal?.throwIfAborted();
    if (this.local.length !== this.#length) {
      const message = `The local data went from ${this.#length} bytes to ${this.local.length} while its request waited`;
      throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", `${message}; leave it alone until the promise settles`);
    }
    let local: LocalData = this.local;
    let flags = SendFlags.signaled | (this.fenced ? SendFlags.fence : SendFlags.none);
    if (local instanceof MemoryRegion) {
      this.#checkRegion(local, pd);
    } else if (local instanceof ScatterList) {
      for (const { region } of local.pieces) this.#checkRegion(region, pd);
    } else if (!this.fetches && local.length <= qp.capacity.maxInlineData) {
      flags |= SendFlags.inline;
    } else {
      local = this.#borrowed = pd.regMr(local, this.fetches ? { [sinkRight(pd)]: true } : {});
    }
    this.postTo(qp, local as LocalMemory, this.#length, flags);
    this.posted = true;
  }

  succeed(): void {
    this.#release();
    this.resolve();
  }

  fail(error: unknown): void {
    this.#release();
    this.reject(this.signal?.aborted ? this.signal.reason : error);
  }

  /** The device would refuse these too, but at the price of the connection. */
  #checkRegion({ resource }: MemoryRegion, pd: ProtectionDomain): void {
    resource.checkOpen();
    if (!pd.resource.isUsedBy(resource)) {
      throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", `${resource.name} is in another PD; register it with conn.pd`);
    }
    if (this.fetches && !(resource.rights & Access[sinkRight(pd)])) {
      throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", `${resource.name} needs ${sinkRight(pd)} to be read into`);
    }
  }

  #release(): void {
    this.settled = true;
    this.unwatch();
    this.#borrowed?.close();
  }
}
