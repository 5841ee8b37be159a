import { RdmaError } from "../base/errors.js";
import { describeRejectReason, RejectReason } from "../wire/cm-reject.js";
import { ROCE_PORT } from "../wire/packet-batch.js";

const CURES: Readonly<Record<number, string>> = {
  [RejectReason.timeout]: "answer its request sooner",
  [RejectReason.invalidServiceId]: "start the server first, and check the port",
  [RejectReason.staleConnection]: "connect again",
  [RejectReason.consumer]: "the error's privateData may say why",
};

export function rejectedError(peer: string, reason: number, privateData: Uint8Array): RdmaError {
  const cure = CURES[reason] ?? "check that it takes reliable connections from rdma_cm";
  const message = `${peer} rejected the connection: ${describeRejectReason(reason)} (reason ${reason}); ${cure}`;
  return new RdmaError("ERR_RDMA_REJECTED", message, { details: { reason, privateData } });
}

export function unreachableError(peer: string, ownAddress: string): RdmaError {
  return new RdmaError(
    "ERR_RDMA_UNREACHABLE",
    `${peer} did not answer ${ownAddress}; check that an RDMA device is open at that address, that no firewall ` +
      `drops UDP port ${ROCE_PORT} in either direction, and that the MTU is the same all along the path`,
  );
}

export function disconnectedError(peer: string): RdmaError {
  return new RdmaError("ERR_RDMA_DISCONNECTED", `${peer} has disconnected`);
}

/** @param why Completes the sentence. */
export function closedError(peer: string, why = ""): RdmaError {
  return new RdmaError("ERR_RDMA_CLOSED", `The connection to ${peer} was closed${why && ` ${why}`}`);
}

export function abortedError(peer: string, reason: unknown): RdmaError {
  const message = `The connection to ${peer} was flushed because a request was aborted after it had been posted`;
  return new RdmaError("ERR_RDMA_DISCONNECTED", message, { cause: reason });
}
