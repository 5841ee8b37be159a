// Runs a contender's server and client once, under GNU time.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const execute = promisify(execFile);
const TIME_LIMIT = "60";

async function runSide({ enter }, command, env) {
  const [file, ...args] = [...enter, "/usr/bin/time", "-f", "usage %M %U %S %e", "timeout", TIME_LIMIT, ...command].map(
    String,
  );
  const { stdout, stderr } = await execute(file, args, { env: { ...process.env, ...env } });
  const [kilobytes, user, system, elapsed] = /usage (.*)\s*$/.exec(stderr)[1].split(" ").map(Number);
  return { stdout, peakBytes: kilobytes * 1024, cpuSeconds: user + system, elapsed };
}

/** The server is the only program in the namespace, so any listening TCP socket or bound UDP socket is its own. */
function serverIsUp(protocol) {
  const sockets = ["", "6"].map((version) => readFileSync(`/proc/net/${protocol}${version}`, "utf8")).join();
  return sockets.includes(protocol === "tcp" ? " 0A " : " 07 ");
}

/** Resolves to what the contender reads from the output, with the larger peak memory, and the cores that both used. */
export async function runPair(contender, network) {
  const { server, client, listensBy = "tcp", env = () => ({}) } = contender;
  let serverEnded = false;
  const serving = server && runSide(network.server, server(network), env(network.server));
  serving
    ?.catch(() => {})
    .finally(() => {
      serverEnded = true;
    });
  while (server && !serverEnded && !serverIsUp(listensBy)) await sleep(20);
  const sides = await Promise.all([runSide(network.client, client(network), env(network.client)), serving]);
  const ran = sides.filter(Boolean);
  const value = contender.read(ran.map(({ stdout }) => stdout).join(""));
  if (!(value > 0)) throw new Error(`${contender.name} printed no result:\n${ran[0].stdout}`);
  return {
    value,
    peakBytes: Math.max(...ran.map(({ peakBytes }) => peakBytes)),
    cores: ran.reduce((sum, { cpuSeconds, elapsed }) => sum + cpuSeconds / elapsed, 0),
  };
}
