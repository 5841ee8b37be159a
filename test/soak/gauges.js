// What a Node process holds. It needs --expose-gc.
import { readdirSync, readFileSync } from "node:fs";
import { setImmediate as turn } from "node:timers/promises";

export const MIB = 2 ** 20;

/** How far each gauge may end above its baseline. */
export const TOLERANCE = {
  fds: 0,
  fileMappings: 0,
  mappings: 128,
  // V8 goes on compiling long after the warm-up, and keeps the code here.
  heap: 4 * MIB,
  external: MIB,
  rss: 32 * MIB,
  data: 32 * MIB,
};

/** After little or no warm-up, V8's young space and a link's packet queues have yet to reach their size. */
export const UNWARMED = {
  ...TOLERANCE,
  mappings: 256,
  external: 4 * MIB,
  rss: 64 * MIB,
  data: 64 * MIB,
};

/** After a peak of 100,000 objects, V8 and malloc keep larger tables and scattered pages. A second peak adds none. */
export const AFTER_A_PEAK = { ...UNWARMED, mappings: 1024, heap: 8 * MIB, rss: 160 * MIB, data: 160 * MIB };

/** The command, under a cap on its writable private memory. That needs no root, and children inherit it. */
export function capped(mebibytes, command) {
  return ["sh", "-c", `ulimit -d ${mebibytes * 1024} && exec "$@"`, "sh", ...command];
}

/** A field of /proc/self/status, in bytes. */
function statusBytes(name) {
  return 1024 * Number(new RegExp(`^${name}:\\s+(\\d+) kB`, "m").exec(readFileSync("/proc/self/status", "utf8"))[1]);
}

export async function readGauges() {
  // Finalizers run between collections, and what they let go takes another.
  for (let i = 0; i < 3; i++) {
    globalThis.gc();
    await turn();
  }
  const { heapUsed, external, rss } = process.memoryUsage();
  const mappings = readFileSync("/proc/self/maps", "utf8").trimEnd().split("\n");
  return {
    fds: readdirSync("/proc/self/fd").length,
    fileMappings: mappings.filter((line) => line.includes(" /")).length,
    mappings: mappings.length,
    heap: heapUsed,
    external,
    rss,
    // Anonymous mappings merge, and untouched ones are not resident, so a leak of them shows only here.
    data: statusBytes("VmData"),
  };
}

/** In words, each gauge that has grown by more than its tolerance. */
export function excesses(name, baseline, end, tolerance) {
  return Object.keys(tolerance)
    .filter((gauge) => end[gauge] > baseline[gauge] + tolerance[gauge])
    .map((gauge) => `${gauge} of ${name} grew from ${baseline[gauge]} to ${end[gauge]}`);
}
