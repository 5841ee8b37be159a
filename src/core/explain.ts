import { RdmaError, type RdmaErrorCode } from "../base/errors.js";
import { accessNames } from "./access.js";
import { type Cause, Malformation, type Refusal, type RequestSummary } from "./causes.js";
import { type ErrorStatus, WcStatus } from "./completion.js";

function hex(value: number | bigint): string {
  return `0x${(typeof value === "number" ? value >>> 0 : value).toString(16)}`;
}

function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${amount} ${amount === 1 ? noun : plural}`;
}

function explainRefusal(refusal: Refusal, length: number): string {
  switch (refusal.kind) {
    case "unknownKey":
      return `uses key ${hex(refusal.key)}, which no region on this device has`;
    case "revokedKey":
      return `uses the key of ${refusal.region}, which was ${refusal.how}`;
    case "otherQp":
      return `uses ${refusal.region}, which only works through ${refusal.boundTo}, where it was bound`;
    case "otherPd":
      return `uses ${refusal.region} of ${refusal.regionPd} on a QP of ${refusal.qpPd}; they must share a PD`;
    case "missingRights":
      return `needs ${accessNames(refusal.missing).join(" and ")}, which ${refusal.region} does not grant`;
    case "memoryLost":
      return `cannot reach the memory of ${refusal.region}: ${refusal.trouble}`;
    case "outOfRange": {
      const region = `${refusal.region} (${count(refusal.regionLength, "byte")})`;
      if (!Number.isSafeInteger(refusal.start)) return `has an address nowhere near ${region}`;
      if (refusal.start < 0) return `starts ${count(-refusal.start, "byte")} before the start of ${region}`;
      return `ends ${count(refusal.start + length - refusal.regionLength, "byte")} past the end of ${region}`;
    }
  }
}

const MALFORMATIONS: Readonly<Record<Malformation, string>> = {
  [Malformation.opcode]: "has an opcode that this type of QP does not have",
  [Malformation.sgeCount]: "has more SGEs than the QP's max_send_sge",
  [Malformation.inline]: "is inline, but is a READ or an atomic, or is longer than the QP's max_inline_data",
  [Malformation.length]: "is longer than the limit, or is an atomic with under 8 bytes to land in",
};

function describe(request: RequestSummary): string {
  return `${request.operation} of ${count(request.length, "byte")}`;
}

/** A cause in plain words, with its numbers and, where there is one, the cure. */
export function explain(cause: Cause): string {
  switch (cause.kind) {
    case "access":
      return `${cause.purpose} of ${count(cause.length, "byte")} ${explainRefusal(cause.refusal, cause.length)}`;
    case "keyChange":
      return `cannot ${cause.operation} key ${hex(cause.key)}: ${cause.problem}`;
    case "badAddressHandle":
      return "the datagram's address handle was closed before it was sent, or belongs to another PD";
    case "receiveTooSmall":
      return `a SEND of ${cause.atLeast} bytes or more met a receive of ${cause.capacity}; post larger receives`;
    case "unexpectedOpcode":
      return `the peer sent ${cause.opcode} ${cause.during ? `in the middle of a ${cause.during}` : "between messages"}`;
    case "notEnabled":
      return `the peer sent ${cause.opcode}, but the QP's access attribute lacks ${accessNames(cause.right)}`;
    case "badPayloadLength":
      return (
        `the peer sent ${cause.opcode} with ${count(cause.length, "byte")}, which does not fit its message at ` +
        `path MTU ${cause.pathMtu}; check that both QPs have the same path MTU`
      );
    case "misaligned":
      return `the peer sent an atomic operation for address ${hex(cause.address)}, which is not a multiple of 8`;
    case "tooManyReads":
      return `the peer has more READs and atomics in flight than this QP's maxDestRdAtomic of ${cause.limit}`;
    case "tooLong":
      return `a message of ${cause.length} bytes is past the limit of ${cause.limit}`;
    case "malformed":
      return `a send request ${MALFORMATIONS[cause.problem]}`;
    case "noReadDepth":
      return "READs and atomics need a maxRdAtomic of at least 1, and this QP's is 0";
    case "badResponse":
      return (
        `${cause.request.peer} answered a ${describe(cause.request)} with ${cause.opcode} of ` +
        `${count(cause.length, "byte")}; check that both QPs have the same path MTU`
      );
    case "remoteInvalidRequest":
      return (
        `${cause.request.peer} refused a ${describe(cause.request)} as invalid: its receive is too small, its QP ` +
        "does not allow the operation or so many READs, an atomic is not 8-byte aligned, or the path MTUs differ"
      );
    case "remoteAccess":
      return (
        `${cause.request.peer} refused a ${describe(cause.request)} at ${hex(cause.request.remoteAddress)} with ` +
        `rkey ${hex(cause.request.rkey)}; check that the region is still registered, covers that range, grants ` +
        "that access, and shares its QP's PD"
      );
    case "remoteOperation":
      return `${cause.request.peer} could not carry out a ${describe(cause.request)}; check the buffers it posted`;
    case "noAnswer":
      return (
        `${cause.request.peer} did not answer a ${describe(cause.request)} in ${count(cause.tries, "try", "tries")} ` +
        `of ${Number(cause.timeout.toPrecision(3))} ms; check that it is running and ready to receive, that each ` +
        "end has the other's address, QP number and PSN, and that UDP port 4791 is open"
      );
    case "noReceive":
      return (
        `${cause.request.peer} had no receive posted for a ${describe(cause.request)} in ` +
        `${count(cause.tries, "try", "tries")}; post receives earlier, or set rnrRetry to 7 to wait for them`
      );
    case "cqOverrun":
      return `${cause.cq} overflowed its ${count(cause.depth, "entry", "entries")}; make it deeper, or poll it sooner`;
    case "flushed":
      return cause.because === undefined
        ? `flushed because the QP was moved to the ${cause.state} state`
        : `flushed because ${explain(cause.because)}`;
  }
}

const ERROR_CODES: Readonly<Record<ErrorStatus, RdmaErrorCode>> = {
  [WcStatus.localLength]: "ERR_RDMA_LOCAL_LENGTH",
  [WcStatus.localOperation]: "ERR_RDMA_LOCAL_OPERATION",
  [WcStatus.localProtection]: "ERR_RDMA_LOCAL_PROTECTION",
  [WcStatus.flushed]: "ERR_RDMA_FLUSHED",
  [WcStatus.bindError]: "ERR_RDMA_BIND",
  [WcStatus.badResponse]: "ERR_RDMA_BAD_RESPONSE",
  [WcStatus.localAccess]: "ERR_RDMA_LOCAL_ACCESS",
  [WcStatus.remoteInvalidRequest]: "ERR_RDMA_REMOTE_INVALID_REQUEST",
  [WcStatus.remoteAccess]: "ERR_RDMA_REMOTE_ACCESS",
  [WcStatus.remoteOperation]: "ERR_RDMA_REMOTE_OPERATION",
  [WcStatus.retryExceeded]: "ERR_RDMA_RETRY_EXCEEDED",
  [WcStatus.rnrRetryExceeded]: "ERR_RDMA_RNR_RETRY_EXCEEDED",
};

export function completionError(status: ErrorStatus, qpNum: number, cause: Cause | undefined): RdmaError {
  const words = cause === undefined ? `a request failed with status ${status}` : explain(cause);
  const rkey = cause?.kind === "remoteAccess" && { rkey: cause.request.rkey >>> 0 };
  return new RdmaError(ERROR_CODES[status], `QP ${qpNum}: ${words}`, { details: { status, qpNum, ...rkey } });
}
