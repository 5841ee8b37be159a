import type { CounterName } from "../../base/counters.js";
import type { Cause } from "../../core/causes.js";
import { type ErrorStatus, WcStatus } from "../../core/completion.js";
import { Purpose } from "../../core/dma.js";
import type { AsyncEventType } from "../../core/events.js";
import { Syndrome } from "../../wire/syndrome.js";

/** What a responder does about a request that it refuses (IBTA 9.9.3). */
export interface Consequences {
  readonly syndrome: number;
  readonly counter: CounterName;
  /** For the receive that the request was using, if it was using one. */
  readonly receiveStatus: ErrorStatus;
  /** Otherwise. */
  readonly event: AsyncEventType;
}

const INVALID_REQUEST: Consequences = {
  syndrome: Syndrome.invalidRequest,
  counter: "invalid_request",
  receiveStatus: WcStatus.remoteInvalidRequest,
  event: "qpRequestError",
};

const RECEIVE_TOO_SMALL: Consequences = { ...INVALID_REQUEST, receiveStatus: WcStatus.localLength };

const BAD_REMOTE_KEY: Consequences = {
  syndrome: Syndrome.remoteAccess,
  counter: "access_violation",
  receiveStatus: WcStatus.localAccess,
  event: "qpAccessError",
};

/** The fault is the responder's own, and not the request's. */
const BAD_RECEIVE_BUFFER: Consequences = {
  syndrome: Syndrome.remoteOperation,
  counter: "access_violation",
  receiveStatus: WcStatus.localProtection,
  event: "qpFatal",
};

export function consequencesOf(cause: Cause): Consequences {
  if (cause.kind === "access") return cause.purpose === Purpose.scatter.name ? BAD_RECEIVE_BUFFER : BAD_REMOTE_KEY;
  return cause.kind === "receiveTooSmall" ? RECEIVE_TOO_SMALL : INVALID_REQUEST;
}
