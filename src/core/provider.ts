import type { Counters } from "../base/counters.js";
import type { IpAddress } from "../wire/ip-address.js";
import type { ProviderCmId } from "./cm.js";
import type { Completion } from "./completion.js";
import type { DeviceLimits } from "./limits.js";
import type { Memory } from "./memory.js";
import type { PathMtu, QpAttributes, QpChange, QpState, QpType } from "./qp-attributes.js";
import type { CompletionStore, QpCapacity, WorkQueues } from "./queues.js";
import type { Context, Registry, Resource } from "./resource.js";
import type { Segment } from "./segment.js";
import type { WorkRequest } from "./work-request.js";

export type Transport = "roce";

/** `ibv_device_attr`. */
export interface DeviceAttributes extends DeviceLimits {
  readonly transport: Transport;
  readonly nodeGuid: bigint;
}

/** `ibv_port_attr`, and what the port is attached to. */
export interface PortAttributes {
  readonly state: "active" | "down";
  readonly maxMtu: PathMtu;
  /** The largest path MTU that fits the interface. */
  readonly activeMtu: PathMtu;
  readonly gidTableLength: number;
  readonly interfaceName: string;
  /** The accelerations in use, such as "gso" and "gro". */
  readonly fastPaths: readonly string[];
}

/** A device, of whatever transport. Calls that cannot be carried out throw an RdmaError and change nothing. */
export interface Provider {
  readonly attributes: DeviceAttributes;
  readonly registry: Registry;
  /** The GID table. */
  readonly addresses: readonly IpAddress[];
  queryPort(): PortAttributes;
  totalCounters(): Counters;
  allocPd(context: Context): ProviderPd;
  /** @param createStore Supplies the entries' memory, in place of the provider's own. */
  createCq(context: Context, depth: number, createStore?: (depth: number) => CompletionStore): ProviderCq;
  createCmId(context: Context): ProviderCmId;
}

export interface ProviderPd extends Resource {
  /** The region owns `memory` from now on, and releases it also if this fails. */
  regMr(memory: Memory, rights: number, iova?: bigint): ProviderMr;
  createQp(options: ProviderQpOptions): ProviderQp;
}

export interface ProviderMr extends Resource {
  /** The local key, the iova and the length. */
  readonly range: Segment;
  readonly rkey: number;
  readonly rights: number;
}

export interface ProviderCq extends Resource {
  readonly depth: number;
  /** Whether `poll` has something to report. */
  readonly pending: boolean;
  /** Whether a solicited or failed completion has come since it was last polled empty. */
  readonly urgent: boolean;
  /** Called once for each `arm`, and when the CQ is destroyed. It must not call back into the device. */
  onNotify: () => void;
  /** Fills `into` from its start. Returns how many entries it filled. */
  poll(into: readonly Completion[]): number;
  arm(solicitedOnly: boolean): void;
}

export interface ProviderQpOptions {
  readonly type: QpType;
  readonly sendCq: ProviderCq;
  readonly recvCq: ProviderCq;
  readonly capacity: QpCapacity;
  readonly signalAll: boolean;
  /** Supplies the queues' memory, in place of the provider's own. */
  readonly createQueues?: (capacity: QpCapacity) => WorkQueues;
}

export interface ProviderQp extends Resource {
  readonly qpNum: number;
  readonly state: QpState;
  readonly capacity: QpCapacity;
  /** A random PSN for the owner to start with. */
  readonly firstPsn: number;
  modify(change: QpChange): void;
  /** The attributes that have been set. The PSNs are the next to send and to receive. */
  query(): Partial<QpAttributes>;
  /** False if the queue is full. */
  postSend(request: WorkRequest): boolean;
  postRecv(request: WorkRequest): boolean;
}
