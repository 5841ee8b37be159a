// The way to the libraries, and their errors in our words.
import { getSystemErrorName } from "node:util";
import { codeOf, isRdmaError, RdmaError, type RdmaErrorCode } from "../../base/errors.js";
import { requireAddon } from "../../native/addon.js";
import type { Handle, Verbs } from "../../native/verbs.js";
import { FORK_STATUSES } from "./constants.js";

export function verbs(): Verbs {
  return requireAddon("A system device").verbs;
}

/** For an errno of either sign. */
export function errnoName(errno: number): string {
  return getSystemErrorName(-Math.abs(errno));
}

const CODES: Readonly<Record<string, RdmaErrorCode>> = {
  EINVAL: "ERR_RDMA_INVALID_ARGUMENT",
  EBUSY: "ERR_RDMA_IN_USE",
  ENOTSUP: "ERR_RDMA_NOT_SUPPORTED",
  EPROTONOSUPPORT: "ERR_RDMA_NOT_SUPPORTED",
  ENOSYS: "ERR_RDMA_NOT_SUPPORTED",
  EADDRINUSE: "ERR_RDMA_ADDRESS_IN_USE",
  EADDRNOTAVAIL: "ERR_RDMA_ADDRESS_NOT_LOCAL",
  ENETUNREACH: "ERR_RDMA_UNREACHABLE",
  EHOSTUNREACH: "ERR_RDMA_UNREACHABLE",
};

const CURES: Readonly<Record<string, string>> = {
  EADDRINUSE: "choose another port, or close what has this one",
  EMFILE: "raise the limit on open files with `ulimit -n`",
};

/** Linux charges regions, and most devices' queues, to RLIMIT_MEMLOCK. A limit of 0 gives EPERM. */
function memlockError(what: string, cause: Error): RdmaError | undefined {
  const limit = verbs().memlockLimit();
  if (limit === undefined || codeOf(cause) !== (limit === 0 ? "EPERM" : "ENOMEM")) return undefined;
  const message =
    `Cannot ${what}: this process may lock only ${limit / 1024} KiB of memory in all. Raise the memlock limit: ` +
    "`ulimit -l unlimited`, /etc/security/limits.conf, LimitMEMLOCK=infinity in systemd, or " +
    `\`--ulimit memlock=-1\` in Docker (${cause.message})`;
  return new RdmaError("ERR_RDMA_LIMIT", message, { cause });
}

function translate(what: string, cause: Error, cures: Readonly<Record<string, string>>): RdmaError {
  const errno = codeOf(cause);
  if (errno === "ERR_DLOPEN_FAILED") {
    const message =
      `Cannot ${what} without rdma-core 35 or later. Install it: \`apt install ibverbs-providers librdmacm1\`, or ` +
      `\`dnf install libibverbs librdmacm\` (${cause.message})`;
    return new RdmaError("ERR_RDMA_NO_LIBRARY", message, { cause });
  }
  const cure = cures[errno] ?? CURES[errno];
  const message = `Cannot ${what}: ${cause.message}${cure === undefined ? "" : `; ${cure}`}`;
  return memlockError(what, cause) ?? new RdmaError(CODES[errno] ?? "ERR_RDMA_SYSTEM", message, { cause });
}

/**
 * Calls the libraries, and throws only RdmaErrors.
 * @param what Follows "Cannot".
 * @param cures By the errno's name.
 */
export function attempt<Result>(
  what: string,
  call: (library: Verbs) => Result,
  cures: Readonly<Record<string, string>> = {},
): Result {
  try {
    return call(verbs());
  } catch (error) {
    throw isRdmaError(error) ? error : translate(what, error as Error, cures);
  }
}

let forkStatus: (typeof FORK_STATUSES)[number] | undefined;

/** Since Linux 5.12 a fork copies pinned pages at once. Before, the parent could lose them to the child. */
export function prepareForFork(): void {
  forkStatus ??= attempt("make registered memory safe from fork", (library) => {
    if (FORK_STATUSES[library.forkStatus()] === "disabled") library.forkInit();
    return FORK_STATUSES[library.forkStatus()];
  });
}

/** Undefined until a system device has been opened. */
export function systemForkStatus(): typeof forkStatus {
  return forkStatus;
}

export function release(handle: Handle): void {
  attempt("release a resource of a system device", (library) => library.destroy(handle));
}
