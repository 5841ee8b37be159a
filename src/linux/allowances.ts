// The daemon serves many programs, and Node dies when it cannot map memory. So no program may take its last mappings
// or fds.
import { readFileSync } from "node:fs";
import { RdmaError } from "../base/errors.js";

/** What Node needs for itself, with room for its heap to grow. */
const RESERVED_MAPPINGS = 8000;
/** Opening the device may go on a little longer than all else, so that tools still see a device that is full. */
export const RESERVED_WHEN_OPENING = RESERVED_MAPPINGS - 1000;
/** Enough for other programs to open the device and make their calls. */
const RESERVED_FDS = 128;

const mappingLimit = Number(readFileSync("/proc/sys/vm/max_map_count", "utf8"));
const fdLimit = Number(/^Max open files\s+(\d+)/m.exec(readFileSync("/proc/self/limits", "utf8"))?.[1]);
let mappings = 0;

/** Returns the function that gives them back. */
export function takeMappings(count: number, reserved = RESERVED_MAPPINGS): () => void {
  if (mappings + count > mappingLimit - reserved) {
    const message = `The device has no more of the ${mappingLimit} mappings that a process may have; raise vm.max_map_count`;
    throw new RdmaError("ERR_RDMA_SYSTEM", message);
  }
  mappings += count;
  return () => {
    mappings -= count;
  };
}

/** Calls `map`, which makes one mapping, if there is room. With its result comes the function that gives that back. */
export function countMapping<Result>(map: () => Result, reserved?: number): [Result, () => void] {
  const giveBack = takeMappings(1, reserved);
  try {
    return [map(), giveBack];
  } catch (error) {
    giveBack();
    throw error;
  }
}

/** A new fd has the lowest free number, and so tells how few are left. */
export function checkFdsRemain(newFd: number): void {
  if (!(newFd > fdLimit - RESERVED_FDS)) return;
  throw new RdmaError("ERR_RDMA_SYSTEM", `The device is near its limit of ${fdLimit} open files; raise \`ulimit -Hn\``);
}
