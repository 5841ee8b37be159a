import { closeSync, fstatSync, openSync, type Stats, statSync, writeFileSync } from "node:fs";
import { RdmaError } from "../base/errors.js";
import { CaptureLink } from "../link/capture-link.js";
import type { Link } from "../link/link.js";

/** The files that devices of this process are writing, under whatever names. */
const filesInUse = new Set<Stats>();

function checkUnused(path: string): void {
  const file = statSync(path, { throwIfNoEntry: false });
  if (file?.isFile() && [...filesInUse].some(({ dev, ino }) => dev === file.dev && ino === file.ino)) {
    throw new Error("another device is writing it; give each device a file of its own");
  }
}

/** A capture into a file. Nothing is buffered, so the file is whole however the process ends. */
class FileCaptureLink extends CaptureLink {
  readonly #fd: number;
  readonly #file: Stats;

  constructor(inner: Link, fd: number, epoch: number) {
    super(inner, (bytes) => writeFileSync(fd, bytes), epoch);
    this.#fd = fd;
    this.#file = fstatSync(fd);
    filesInUse.add(this.#file);
  }

  override close(): void {
    super.close();
    if (filesInUse.delete(this.#file)) closeSync(this.#fd);
  }
}

/** Replaces the file at `path` with a capture of `link`. If it cannot, it closes the link. */
export function captureToFile(link: Link, path: string, epoch: number): Link {
  let fd: number | undefined;
  try {
    checkUnused(path);
    fd = openSync(path, "w");
    return new FileCaptureLink(link, fd, epoch);
  } catch (cause) {
    if (fd !== undefined) closeSync(fd);
    link.close();
    const message = `Cannot write the capture to ${JSON.stringify(path)}: ${(cause as Error).message}`;
    throw new RdmaError("ERR_RDMA_SYSTEM", message, { cause });
  }
}
