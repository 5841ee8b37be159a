// One interface over softverbs and Linux, so that a test is written once and runs in both directions.
import type { AccessRights, PathMtu, QpEndpoint, RemoteRegion } from "../../../src/index.js";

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

/** Without `local`, a request has no SGE. */
export type Request = { readonly local?: Local } & (
  | { readonly op: "send" }
  | { readonly op: "sendWithImm"; readonly immediate: number }
  | { readonly op: "write" | "read"; readonly remote: RemoteRegion }
  | { readonly op: "writeWithImm"; readonly remote: RemoteRegion; readonly immediate: number }
  | { readonly op: "compareSwap"; readonly remote: RemoteRegion; readonly compare: bigint; readonly swap: bigint }
  | { readonly op: "fetchAdd"; readonly remote: RemoteRegion; readonly add: bigint }
);

/** A failed completion has only its status. */
export interface Completion {
  readonly status: number;
  readonly opcode?: number;
  readonly byteLength?: number;
  readonly immediate?: number;
}

export interface ConnectOptions {
  readonly pathMtu: PathMtu;
  readonly sqPsn: number;
  readonly rnrRetry: number;
  readonly minRnrTimer: number;
}

export interface Qp {
  readonly qpNum: number;
  connect(peer: QpEndpoint, options: ConnectOptions): Promise<void>;
  postRecv(local?: Local): Promise<void>;
  post(request: Request): Promise<void>;
}

/** A device with one PD and one CQ. */
export interface Side {
  readonly address: string;
  /** Registers a copy of the bytes, with local write and the rights given. */
  register(bytes: Uint8Array, rights?: AccessRights): Promise<Region>;
  createQp(): Promise<Qp>;
  /** Waits for the next completion. */
  completion(): Promise<Completion>;
}
