import type { IpAddress } from "../wire/ip-address.js";
import type { QpChange } from "./qp-attributes.js";
import type { Resource } from "./resource.js";

export interface Endpoint {
  readonly address: IpAddress;
  readonly port: number;
}

/** `rdma_conn_param`. In an event, the two READ depths are already turned round to the receiver's point of view. */
export interface ConnectParameters {
  readonly qpNum: number;
  readonly privateData: Uint8Array;
  readonly responderResources: number;
  readonly initiatorDepth: number;
  /** Chosen by the connecting side, for both. */
  readonly retryCount: number;
  /** How often the other side should retry after our RNR NAKs. */
  readonly rnrRetry: number;
  readonly usesSrq: boolean;
}

/** The `rdma_cm_event_type`s that come from the peer, or from its silence. */
export type CmEvent =
  | { readonly type: "connectRequest"; readonly id: ProviderCmId; readonly parameters: ConnectParameters }
  | { readonly type: "connectResponse"; readonly parameters: ConnectParameters }
  /** On the accepting side only: the connecting side is established once it has called `establish`. */
  | { readonly type: "established" }
  | { readonly type: "rejected"; readonly reason: number; readonly privateData: Uint8Array }
  | { readonly type: "unreachable" }
  | { readonly type: "disconnected" }
  | { readonly type: "timewaitExit" };

/**
 * An `rdma_cm_id`, as the kernel offers it to librdmacm: it exchanges messages and never touches a QP.
 * Its owner moves the QP, with the attributes that `qpAttributes` gives. A call in the wrong state throws.
 */
export interface ProviderCmId extends Resource {
  /** Called from within the engine, so it must not call back into the device. */
  onEvent: (event: CmEvent) => void;
  /** Called when the id is destroyed, by whatever means. The same rule holds. */
  onDestroy: () => void;
  readonly state: string;
  readonly local: Endpoint | undefined;
  readonly remote: Endpoint | undefined;
  /** Port 0 takes a free one. An unspecified address stands for all of the device's. */
  bind(local: Endpoint): void;
  /** Requests past the backlog are dropped, and their senders try again. */
  listen(backlog: number): void;
  /**
   * Takes the id of a "connectRequest" out of its listener's backlog, as `rdma_get_cm_event` does. Until it is
   * claimed or answered, it is destroyed along with the listener.
   */
  claim(): void;
  /** Chooses the peer, and binds if that has not been done: `rdma_resolve_addr` and `rdma_resolve_route`. */
  resolve(remote: Endpoint): void;
  /** `RDMA_OPTION_ID_ACK_TIMEOUT`: the `timeout` of this side's QP and, when connecting, of the peer's. */
  setAckTimeout(timeout: number): void;
  /** `rdma_init_qp_attr`. */
  qpAttributes(state: "init" | "rtr" | "rts"): QpChange;
  connect(parameters: ConnectParameters): void;
  accept(parameters: ConnectParameters): void;
  /** Ends the handshake after "connectResponse". */
  establish(): void;
  reject(privateData: Uint8Array): void;
  /** Starts a disconnection, or answers the peer's. Either way there is one "disconnected" event. */
  disconnect(): void;
}
