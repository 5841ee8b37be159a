import { once } from "node:events";
import { Bench } from "./bench.js";
import atomics from "./cases/atomics.js";
import connecting from "./cases/connecting.js";
import contexts from "./cases/contexts.js";
import datagrams from "./cases/datagrams.js";
import errors from "./cases/errors.js";
import keys from "./cases/keys.js";
import memory from "./cases/memory.js";
import objects from "./cases/objects.js";
import promises from "./cases/promises.js";
import queues from "./cases/queues.js";
import transfers from "./cases/transfers.js";

const GROUPS = { objects, transfers, atomics, queues, memory, keys, errors, datagrams, connecting, promises, contexts };

/** Every case, by its name. */
export const CASES = new Map(
  Object.entries(GROUPS).flatMap(([group, cases]) =>
    Object.entries(cases).map(([name, steps]) => [`${group}: ${name}`, steps]),
  ),
);

/** Runs one case on devices of its own, and rejects if it fails. */
export async function runCase(name, deviceOptions, timeLimit = 30_000) {
  const deadline = new AbortController();
  const timer = setTimeout(() => deadline.abort(new Error(`Still waiting after ${timeLimit} ms`)), timeLimit);
  const { signal } = deadline;
  const bench = await Bench.open(deviceOptions, signal);
  try {
    await Promise.race([CASES.get(name)(bench), once(signal, "abort").then(() => signal.throwIfAborted())]);
  } finally {
    clearTimeout(timer);
    await bench.close();
  }
}
