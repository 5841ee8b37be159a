// The programs that are compared. Each has a name, and a `run` that measures once and resolves to bytes a second.

import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const execute = promisify(execFile);
const CLI = fileURLToPath(new URL("../dist/cli/main.js", import.meta.url));

export function softverbs({ op, size, seconds }) {
  const args = [CLI, "perf", op, "--size", size, "--duration", seconds, "--json"].map(String);
  return {
    name: `softverbs perf ${op}`,
    run: async () => JSON.parse((await execute(process.execPath, args)).stdout).bytesPerSecond,
  };
}

// ucx_perftest listens on every interface, so the pair gets a network namespace that has only loopback.
// The server prints nothing until it ends, so /proc tells when it listens (state 0A).
const UCX_PAIR = `
  ip link set lo up || exit
  ucx_perftest > /dev/null &
  until grep -q ' 0A ' /proc/net/tcp; do kill -0 $! || exit; sleep 0.02; done
  ucx_perftest 127.0.0.1 "$@" || { kill $!; exit 1; }
  wait
`;

export function ucx({ test, size, iterations }) {
  const env = { ...process.env, UCX_TLS: "tcp", UCX_NET_DEVICES: "lo" };
  const flags = ["-t", test, "-s", size, "-n", iterations, "-w", Math.ceil(iterations / 10)].map(String);
  return {
    name: `ucx_perftest ${test}`,
    async run() {
      const { stdout } = await execute("unshare", ["-rn", "sh", "-c", UCX_PAIR, "sh", ...flags], { env }).catch(
        explain,
      );
      // Iterations, three latencies, then the bandwidth of the last interval and overall, in units of 2 ** 20.
      const overall = Number(/^Final:\s+(.*)$/m.exec(stdout)?.[1].split(/\s+/)[5]);
      if (!(overall > 0)) throw new Error(`ucx_perftest printed no result:\n${stdout}`);
      return overall * 2 ** 20;
    },
  };
}

function explain(error) {
  const needs = "It needs the packages ucx-utils and iproute2, and unprivileged user namespaces.";
  throw new Error(`ucx_perftest did not run. ${needs}\n${error.stderr || error.message}`);
}
