// One interface over softverbs and Linux, so that a test is written once and runs in both directions.
import type { AccessRights, PathMtu, QpEndpoint, QpType, RemoteRegion, RemoteRights } from "../../../src/index.js";

export interface Region {
  readonly remote: RemoteRegion;
  contents(): Promise<Buffer>;
}

/** Some bytes of a region of the side that posts. */
export interface Local {
  readonly region: Region;
  readonly offset: number;
  readonly length: number;
}

/** An address handle or a window, which only the side that made it can use. */
export type Handle = unknown;

export interface Target {
  readonly ah: Handle;
  readonly qpNum: number;
  readonly qkey: number;
}

/** Without `local`, a request has no SGE. */
export type Request = { readonly local?: Local } & (
  | { readonly op: "send"; readonly to?: Target }
  | { readonly op: "sendWithImm"; readonly immediate: number; readonly to?: Target }
  | { readonly op: "sendWithInvalidate" | "invalidate"; readonly rkey: number }
  | { readonly op: "write" | "read"; readonly remote: RemoteRegion }
  | { readonly op: "writeWithImm"; readonly remote: RemoteRegion; readonly immediate: number }
  | { readonly op: "compareSwap"; readonly remote: RemoteRegion; readonly compare: bigint; readonly swap: bigint }
  | { readonly op: "fetchAdd"; readonly remote: RemoteRegion; readonly add: bigint }
  | { readonly op: "atomicWrite"; readonly remote: RemoteRegion; readonly value: bigint }
);

/** A failed completion has only its status. */
export interface Completion {
  readonly status: number;
  readonly opcode?: number;
  readonly byteLength?: number;
  readonly qpNum?: number;
  readonly immediate?: number;
  readonly invalidatedKey?: number;
  readonly sourceQpNum?: number;
}

export interface ConnectOptions {
  readonly pathMtu: PathMtu;
  readonly sqPsn: number;
  readonly rnrRetry: number;
  readonly minRnrTimer: number;
}

export interface Srq {
  postRecv(local?: Local): Promise<void>;
}

export interface QpOptions {
  readonly type?: QpType;
  readonly srq?: Srq;
}

export interface Qp {
  readonly qpNum: number;
  connect(peer: QpEndpoint, options: ConnectOptions): Promise<void>;
  activate(qkey: number): Promise<void>;
  postRecv(local?: Local): Promise<void>;
  post(request: Request): Promise<void>;
  /** Posts a bind, and gives what a peer needs to use the window. */
  bind(window: Handle, local: Local, rights: RemoteRights): Promise<RemoteRegion>;
}

/** A device with one PD and one CQ. */
export interface Side {
  readonly address: string;
  /** Registers a copy of the bytes, with local write and the rights given. */
  register(bytes: Uint8Array, rights?: AccessRights): Promise<Region>;
  createQp(options?: QpOptions): Promise<Qp>;
  createSrq(): Promise<Srq>;
  createWindow(type: 1 | 2): Promise<Handle>;
  createAh(address: string): Promise<Handle>;
  /** From the last completion, and the GRH that it left at the start of `inbox`. */
  createAhToSender(inbox: Region): Promise<Handle>;
  /** Waits for the next completion. */
  completion(): Promise<Completion>;
}
