import {
  type CompletionQueue,
  type Device,
  type MemoryRegion,
  type ProtectionDomain,
  type QueuePair,
  RemoteRegion,
  type RemoteRights,
} from "../../index.js";
import type { Offer } from "./messages.js";
import { type Plan, planFor } from "./plan.js";
import { ATOMIC_SIZE, type Operation, type Terms } from "./terms.js";

export type Side = "client" | "server";

/** Spare receives, so that a sender who is not waiting for credits seldom finds none. */
const RECEIVES_PER_MESSAGE = 4;
const MIN_SEND_QUEUE = 8;
const MIN_RD_ATOMIC = 16;

const RIGHTS: Record<Operation, RemoteRights> = {
  write: { remoteWrite: true },
  read: { remoteRead: true },
  send: {},
  atomic: { remoteAtomic: true },
};

export function asBuffer({ bytes }: MemoryRegion): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The verbs objects of one end of a test. They end with their device. */
export class Rig {
  readonly terms: Terms;
  readonly plan: Plan;
  readonly pd: ProtectionDomain;
  readonly cq: CompletionQueue;
  readonly qps: readonly QueuePair[];
  /** The slots; at the target of atomics, a counter for each QP. */
  readonly region: MemoryRegion;
  readonly bytes: Buffer;

  constructor(device: Device, terms: Terms, side: Side) {
    const { op, size, qps, latency } = terms;
    const { maxQpWr, maxCqe } = device.query();
    this.terms = terms;
    this.plan = planFor(terms);
    const { window, depth, stride } = this.plan;
    // A verified WRITE or READ is followed by a notice.
    const maxSendWr = latency ? MIN_SEND_QUEUE : 2 * depth;
    const maxRecvWr = Math.min(RECEIVES_PER_MESSAGE * depth, maxQpWr);
    const length = op === "atomic" && side === "server" ? qps * ATOMIC_SIZE : (window - 1) * stride + size;
    const isTarget = side === "server" || (op === "write" && latency);

    this.pd = device.allocPd();
    this.cq = device.createCq({ depth: Math.min(qps * (maxSendWr + maxRecvWr), maxCqe) });
    const options = { sendCq: this.cq, recvCq: this.cq, maxSendWr, maxRecvWr, maxSendSge: 1, maxRecvSge: 1 };
    this.qps = Array.from({ length: qps }, () => this.pd.createQp({ ...options, maxInlineData: 0 }));
    this.region = this.alloc(length, isTarget ? RIGHTS[op] : {});
    this.bytes = asBuffer(this.region);
  }

  /** Touches every page, so that the test neither takes page faults nor reads the kernel's one page of zeroes. */
  alloc(length: number, rights: RemoteRights = {}): MemoryRegion {
    const region = this.pd.alloc(length, rights);
    region.bytes.fill(0);
    return region;
  }

  get offer(): Offer {
    const region = Buffer.from(this.region.remote.toBytes()).toString("base64");
    return { pid: process.pid, endpoints: this.qps.map((qp) => qp.endpoint), region };
  }

  /** Takes up the offer of the peer at `address`, and returns its region. */
  connect({ endpoints: peers, region }: Offer, address: string): RemoteRegion {
    const { mtu, qps } = this.terms;
    const { device } = this.pd;
    if (peers.length !== qps) throw new Error(`The peer offered ${peers.length} queue pairs for a test of ${qps}`);
    const largestMtu = Math.min(device.queryPort().activeMtu, peers[0].pathMtu ?? Number.POSITIVE_INFINITY);
    if (mtu !== undefined && mtu > largestMtu) {
      throw new Error(`A path MTU of ${mtu} does not fit the interfaces; give an --mtu of ${largestMtu} or less`);
    }
    const maxRdAtomic = Math.min(Math.max(this.plan.depth, MIN_RD_ATOMIC), device.query().maxRdAtomic);
    for (const [index, qp] of this.qps.entries()) {
      // Whatever the offer says, packets go only to where it came from.
      qp.connect({ ...peers[index], address }, { pathMtu: mtu, maxRdAtomic, maxDestRdAtomic: maxRdAtomic });
    }
    return RemoteRegion.fromBytes(Buffer.from(region, "base64"));
  }

  qpOf(message: number): QueuePair {
    return this.qps[message % this.qps.length];
  }

  slotOf(message: number): number {
    return message % this.plan.window;
  }

  /** Where the message's slot starts, at either end. */
  offsetOf(message: number): number {
    return this.slotOf(message) * this.plan.stride;
  }
}
