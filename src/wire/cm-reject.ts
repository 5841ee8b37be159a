/** The reasons for a REJ that we give or act on. */
export const RejectReason = {
  timeout: 4,
  unsupported: 5,
  invalidCommId: 6,
  invalidServiceId: 8,
  invalidTransportType: 9,
  staleConnection: 10,
  invalidPathMtu: 26,
  consumer: 28,
  vendorOptionUnsupported: 35,
} as const;

/** IBTA 12.6.7.2. */
const WORDS: Readonly<Record<number, string>> = {
  1: "no QP available",
  2: "no EE context available",
  3: "no resources available",
  4: "the peer gave up waiting",
  5: "unsupported request",
  6: "invalid communication ID",
  7: "invalid communication instance",
  8: "nothing listens on that port",
  9: "invalid transport service type",
  10: "stale connection",
  11: "RDC does not exist",
  12: "primary GID rejected",
  13: "primary LID rejected",
  14: "invalid primary service level",
  15: "invalid primary traffic class",
  16: "invalid primary hop limit",
  17: "invalid primary packet rate",
  18: "alternate GID rejected",
  19: "alternate LID rejected",
  20: "invalid alternate service level",
  21: "invalid alternate traffic class",
  22: "invalid alternate hop limit",
  23: "invalid alternate packet rate",
  24: "port and CM redirection",
  25: "port redirection",
  26: "invalid path MTU",
  27: "insufficient responder resources",
  28: "the application refused",
  29: "RNR retry count rejected",
  30: "duplicate local communication ID",
  31: "unsupported class version",
  32: "invalid primary flow label",
  33: "invalid alternate flow label",
  35: "vendor option not supported",
};

export function describeRejectReason(reason: number): string {
  return WORDS[reason] ?? "unknown reason";
}

/** The statuses of a SIDR_REP that we give or act on. */
export const SidrStatus = { valid: 0, unsupported: 1, rejected: 2 } as const;

const SIDR_WORDS: Readonly<Record<number, string>> = {
  1: "no service has that port",
  2: "the application refused",
  3: "no QP available",
  4: "redirection",
  5: "unsupported class version",
};

export function describeSidrStatus(status: number): string {
  return SIDR_WORDS[status] ?? "unknown status";
}
