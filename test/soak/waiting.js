import { setTimeout as sleep } from "node:timers/promises";

/** For anything that should happen soon. Only a failure waits this long. */
const DEADLINE_MS = 180_000;

/** Calls `complaints` until it has none. */
export async function until(complaints) {
  for (const deadline = performance.now() + DEADLINE_MS; ; await sleep(250)) {
    const left = await complaints();
    if (left.length === 0) return;
    if (performance.now() > deadline) throw new Error(left.join("\n"));
  }
}

export function inTime(what, promise) {
  const late = () => Promise.reject(new Error(`${what} after ${DEADLINE_MS / 1000} s`));
  return Promise.race([promise, sleep(DEADLINE_MS, undefined, { ref: false }).then(late)]);
}
