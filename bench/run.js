// What `softverbs run` costs: its start-up, and a round trip with both programs and the daemon on one core.

import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { alternate, summarize } from "./measure.js";

const execute = promisify(execFile);
const RUN = [
  process.execPath,
  fileURLToPath(new URL("../dist/cli/main.js", import.meta.url)),
  "run",
  "--private",
  "--",
];

// The pair gets a network namespace that has only loopback, where the server is the one listener (state 0A).
const PINGPONG = `
  ip link set lo up || exit
  ibv_rc_pingpong -g 0 -s 64 -n 20000 > /dev/null &
  until grep -q ' 0A ' /proc/net/tcp; do kill -0 $! || exit; sleep 0.02; done
  ibv_rc_pingpong -g 0 -s 64 -n 20000 127.0.0.1 && wait
`;

async function roundTripMicros() {
  const { stdout } = await execute("unshare", ["-rn", "taskset", "-c", "0", ...RUN, "sh", "-c", PINGPONG]);
  return Number(/([\d.]+) usec\/iter/.exec(stdout)[1]);
}

async function millisecondsOf([file, ...args]) {
  const start = performance.now();
  await execute(file, args);
  return performance.now() - start;
}

const measurements = [
  { name: "ibv_rc_pingpong -s 64 on one core, us a round trip", run: roundTripMicros },
  { name: "softverbs run -- true, ms", run: () => millisecondsOf([...RUN, "true"]) },
  { name: "node -e 0, ms", run: () => millisecondsOf([process.execPath, "-e", "0"]) },
];
for (const [{ name }, samples] of await alternate(measurements, 5, ({ run }) => run())) {
  const { median, min, max } = summarize(samples);
  console.log(`${name}: ${median.toFixed(0)} (${min.toFixed(0)} to ${max.toFixed(0)})`);
}
