import { constants } from "node:buffer";
import { checkLimit } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import { addon } from "./addon.js";
import { withFiles } from "./files.js";

/**
 * Zeroed memory in a mapping of its own: page-aligned, and left out of forked children. It is unmapped by
 * {@link freePages}, or else when collected. Without the addon it is an ordinary ArrayBuffer.
 */
export function allocatePages(length: number): ArrayBuffer {
  checkLimit("length", length, 0, constants.MAX_LENGTH);
  try {
    return addon && length > 0 ? addon.allocatePages(length) : new ArrayBuffer(length);
  } catch (cause) {
    const message = `cannot allocate ${length} bytes; ask for less, or free some memory (${(cause as Error).message})`;
    throw new RdmaError("ERR_RDMA_SYSTEM", message, { cause });
  }
}

/**
 * Like {@link allocatePages}, for bytes that are shared with a file, from any offset. It outlives `fd`. Writing to it
 * unless `writable`, or touching what the file has lost, kills the process.
 */
export function mapPages(fd: number, offset: number, length: number, writable: boolean): ArrayBuffer {
  checkLimit("length", length, 1, constants.MAX_LENGTH);
  const use = writable ? "reading and writing" : "reading";
  const problem = `cannot map ${length} bytes at offset ${offset} of fd ${fd}, which must allow ${use}`;
  return withFiles(problem, (native) => native.mapPages(fd, offset, length, writable));
}

/** Detaches a buffer that was allocated or mapped here, and unmaps it at once. Does nothing to a detached one. */
export function freePages(buffer: ArrayBuffer): void {
  if (buffer.byteLength === 0) return;
  if (addon) addon.freePages(buffer);
  else structuredClone(buffer, { transfer: [buffer] });
}

/**
 * For pages that users have seen. They may have passed them to Node's own I/O, which works on through a raw pointer,
 * so while any is in flight the pages are left to the garbage collector.
 */
export function freePagesUnlessBusy(buffer: ArrayBuffer): void {
  if (addon?.ioIsPending() === false) freePages(buffer);
}
