import { closeSync, fstatSync, openSync, type Stats, statSync, writeFileSync } from "node:fs";
import { RdmaError } from "../base/errors.js";
import { CaptureLink } from "../link/capture-link.js";
import { CaptureStreamLink } from "../link/capture-streams.js";
import { CaptureWriter } from "../link/capture-writer.js";
import type { Link } from "../link/link.js";
import type { StreamLink } from "../link/stream.js";
import type { Clock } from "./clock.js";

/** The files that devices of this process are writing, under whatever names. */
const filesInUse = new Set<Stats>();

function checkUnused(path: string): void {
  const file = statSync(path, { throwIfNoEntry: false });
  if (file?.isFile() && [...filesInUse].some(({ dev, ino }) => dev === file.dev && ino === file.ino)) {
    throw new Error("another device is writing it; give each device a file of its own");
  }
}

/**
 * Replaces the file at `path`. Nothing is buffered, so the file is whole however the process ends.
 * If it cannot, it closes the link.
 */
function openCapture(link: Link | StreamLink, path: string): CaptureWriter {
  try {
    checkUnused(path);
    return writerOf(openSync(path, "w"));
  } catch (cause) {
    link.close();
    const message = `Cannot write the capture to ${JSON.stringify(path)}: ${(cause as Error).message}`;
    throw new RdmaError("ERR_RDMA_SYSTEM", message, { cause });
  }
}

function writerOf(fd: number): CaptureWriter {
  const file = fstatSync(fd);
  filesInUse.add(file);
  return new CaptureWriter(
    (bytes) => writeFileSync(fd, bytes),
    () => {
      filesInUse.delete(file);
      closeSync(fd);
    },
  );
}

export function captureToFile(link: Link, path: string, epoch: number): Link {
  return new CaptureLink(link, openCapture(link, path), epoch);
}

export function captureStreamsToFile(link: StreamLink, path: string, clock: Clock): StreamLink {
  return new CaptureStreamLink(link, openCapture(link, path), () => clock.epoch + clock.now());
}
