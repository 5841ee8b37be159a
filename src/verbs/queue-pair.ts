import { checkOptionNames, invalidArgument } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import type { ProviderQp } from "../core/provider.js";
import { PATIENT_DEFAULTS, type PathMtu, type QpState } from "../core/qp-attributes.js";
import { checkAttributeValues } from "../core/qp-transitions.js";
import type { QpCapacity } from "../core/queues.js";
import { ATOMIC_LENGTH, SendFlags, WrOpcode } from "../core/work-request.js";
import { Closeable, nameWrapper } from "./closeable.js";
import type { Device } from "./device.js";
import { fromCoreAttributes, type QpAttributes, toCoreChange } from "./qp-options.js";
import type { RemoteRegion } from "./remote-region.js";
import { builder, type LocalData, type LocalMemory, type RequestId } from "./request-builder.js";

/** What one QP must know of another to connect to it. It survives JSON. */
export interface QpEndpoint {
  readonly address: string;
  readonly qpNum: number;
  /** The first PSN that it sends. */
  readonly psn: number;
  /** The largest path MTU that it can use. */
  readonly pathMtu?: PathMtu;
}

const CONNECT_OPTION_NAMES = [
  ...(["access", "pathMtu", "sqPsn", "earlyRetry"] as const),
  ...(Object.keys(PATIENT_DEFAULTS) as (keyof typeof PATIENT_DEFAULTS)[]),
];

export type QpConnectOptions = Pick<QpAttributes, (typeof CONNECT_OPTION_NAMES)[number]>;

/**
 * A queue pair (`ibv_qp`). Each `post` method queues one request and allocates nothing. It returns false if the
 * queue is full, and throws if the arguments or the state are wrong. `flags` defaults to `SendFlags.signaled`.
 */
export class QueuePair extends Closeable {
  /** @internal */
  readonly resource: ProviderQp;
  readonly #device: Device;

  /** @internal */
  constructor(resource: ProviderQp, device: Device) {
    super();
    this.resource = resource;
    this.#device = device;
    nameWrapper(resource, this);
  }

  get qpNum(): number {
    return this.resource.qpNum;
  }

  get state(): QpState {
    return this.resource.state;
  }

  get capacity(): QpCapacity {
    return this.resource.capacity;
  }

  /** What the peer passes to its `connect`. */
  get endpoint(): QpEndpoint {
    const { address } = this.#device;
    return { address, qpNum: this.qpNum, psn: this.resource.firstPsn, pathMtu: this.#device.queryPort().activeMtu };
  }

  /** `ibv_modify_qp`: one step of the state machine. A refused change changes nothing. */
  modify(attributes: QpAttributes): void {
    this.resource.modify(toCoreChange(attributes, this.#device.provider.addresses));
  }

  /** `ibv_query_qp`. The PSNs are the next to be sent and received. */
  query(): QpAttributes {
    return fromCoreAttributes(this.resource.query(), this.#device.provider.addresses);
  }

  /**
   * Takes the QP from reset or init to rts. By default it lets all remote operations through to regions that allow
   * them, waits for receives forever, and outlasts a peer that stalls for ten seconds.
   */
  connect(peer: QpEndpoint, options: QpConnectOptions = {}): void {
    if (typeof peer !== "object" || peer === null) throw invalidArgument("peer", "the other QP's endpoint", peer);
    checkOptionNames("connect's options", options, CONNECT_OPTION_NAMES);
    const { activeMtu } = this.#device.queryPort();
    const {
      access = { remoteRead: true, remoteWrite: true, remoteAtomic: true },
      pathMtu = Math.min(activeMtu, peer.pathMtu ?? activeMtu) as PathMtu,
      sqPsn = this.resource.firstPsn,
      earlyRetry = options.timeout === undefined && options.retryCount === undefined,
      timeout = PATIENT_DEFAULTS.timeout,
      retryCount = PATIENT_DEFAULTS.retryCount,
      rnrRetry = PATIENT_DEFAULTS.rnrRetry,
      minRnrTimer = PATIENT_DEFAULTS.minRnrTimer,
      maxRdAtomic = PATIENT_DEFAULTS.maxRdAtomic,
      maxDestRdAtomic = PATIENT_DEFAULTS.maxDestRdAtomic,
    } = options;
    const route = { address: peer.address };
    const toRts = { state: "rts", sqPsn, timeout, retryCount, rnrRetry, maxRdAtomic, earlyRetry } as const;
    if (this.state !== "reset" && this.state !== "init") {
      const message = `${this.resource.name} is in the ${this.state} state; move it to reset to connect it again`;
      throw new RdmaError("ERR_RDMA_INVALID_STATE", message);
    }
    // Whatever is wrong must show while the QP is still in a state from which connect can be tried again.
    checkAttributeValues(toRts);
    this.modify({ state: "init", port: 1, pkeyIndex: 0, access });
    this.modify({ state: "rtr", route, pathMtu, destQpNum: peer.qpNum, rqPsn: peer.psn, maxDestRdAtomic, minRnrTimer });
    this.modify(toRts);
  }

  postRecv(id: RequestId, local: LocalMemory, offset: number, length: number): boolean {
    builder.begin(id, WrOpcode.send, SendFlags.none).local(local, offset, length, this.capacity.maxRecvSge, 0);
    return this.resource.postRecv(builder.request);
  }

  postSend(id: RequestId, local: LocalData, offset: number, length: number, flags?: number): boolean {
    this.#begin(id, WrOpcode.send, local, offset, length, flags);
    return this.#post();
  }

  postSendWithImm(
    id: RequestId,
    local: LocalData,
    offset: number,
    length: number,
    immediate: number,
    flags?: number,
  ): boolean {
    this.#begin(id, WrOpcode.sendWithImm, local, offset, length, flags).immediate(immediate);
    return this.#post();
  }

  postWrite(
    id: RequestId,
    local: LocalData,
    offset: number,
    length: number,
    remote: RemoteRegion,
    remoteOffset: number,
    flags?: number,
  ): boolean {
    this.#begin(id, WrOpcode.write, local, offset, length, flags).remote(remote, remoteOffset);
    return this.#post();
  }

  /** A WRITE that also uses up one of the peer's receives, to deliver `immediate`. */
  postWriteWithImm(
    id: RequestId,
    local: LocalData,
    offset: number,
    length: number,
    remote: RemoteRegion,
    remoteOffset: number,
    immediate: number,
    flags?: number,
  ): boolean {
    this.#begin(id, WrOpcode.writeWithImm, local, offset, length, flags)
      .remote(remote, remoteOffset)
      .immediate(immediate);
    return this.#post();
  }

  postRead(
    id: RequestId,
    local: LocalMemory,
    offset: number,
    length: number,
    remote: RemoteRegion,
    remoteOffset: number,
    flags?: number,
  ): boolean {
    this.#begin(id, WrOpcode.read, local, offset, length, flags).remote(remote, remoteOffset);
    return this.#post();
  }

  /** The peer's old value lands in the 8 bytes at `offset`, in this machine's byte order. */
  postCompareSwap(
    id: RequestId,
    local: LocalMemory,
    offset: number,
    remote: RemoteRegion,
    remoteOffset: number,
    compare: bigint,
    swap: bigint,
    flags?: number,
  ): boolean {
    this.#begin(id, WrOpcode.compareSwap, local, offset, ATOMIC_LENGTH, flags)
      .remote(remote, remoteOffset)
      .compare(compare)
      .operand("swap", swap);
    return this.#post();
  }

  /** The peer's old value lands in the 8 bytes at `offset`, in this machine's byte order. */
  postFetchAdd(
    id: RequestId,
    local: LocalMemory,
    offset: number,
    remote: RemoteRegion,
    remoteOffset: number,
    add: bigint,
    flags?: number,
  ): boolean {
    this.#begin(id, WrOpcode.fetchAdd, local, offset, ATOMIC_LENGTH, flags)
      .remote(remote, remoteOffset)
      .operand("add", add);
    return this.#post();
  }

  #begin(
    id: RequestId,
    opcode: WrOpcode,
    local: LocalData,
    offset: number,
    length: number,
    flags: number = SendFlags.signaled,
  ): typeof builder {
    const { maxSendSge, maxInlineData } = this.capacity;
    return builder.begin(id, opcode, flags).local(local, offset, length, maxSendSge, maxInlineData);
  }

  #post(): boolean {
    return this.resource.postSend(builder.request);
  }
}
