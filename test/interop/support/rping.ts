import { expect } from "vitest";
import { guest, linuxListens, type Network, softverbs } from "./lab.js";

/** A port of its own for each run, so that nothing left of one can answer the next. */
let lastPort = 7200;

export function takePort(): number {
  return ++lastPort;
}

export function rping(role: "-s" | "-c", address: string, port: number, count: number, size: number) {
  return guest("rping", role, "-v", "-V", "-a", address, "-p", `${port}`, "-C", `${count}`, "-S", `${size}`);
}

/** rping exits with 0 even if its peer hangs up early, so count the rounds that each side printed. */
async function expectRounds(ours, linux, count: number, size: number) {
  expect((await ours.succeeds()).match(new RegExp(`^${size} bytes from`, "gm"))).toHaveLength(count);
  const texts = (await linux.succeeds()).match(/rdma-ping-.*/g);
  expect(texts.map((text) => [text.split(":")[0], text.length])).toEqual(
    Array.from({ length: count }, (_, round) => [`rdma-ping-${round}`, size - 1]),
  );
}

/** `flags` go to softverbs. */
export const ROLES = {
  async client(network: Network, count: number, size: number, ...flags: string[]) {
    const port = takePort();
    const linux = rping("-s", network.linux, port, count, size);
    await linuxListens(port);
    const ours = softverbs(
      "ping",
      network.linux,
      "--port",
      `${port}`,
      "--count",
      `${count}`,
      "--size",
      `${size}`,
      ...flags,
    );
    await expectRounds(ours, linux, count, size);
  },

  async server(network: Network, count: number, size: number, ...flags: string[]) {
    const port = takePort();
    const ours = softverbs("ping", network.ours, "--listen", "--port", `${port}`, ...flags);
    await ours.says(/Listening on/);
    await expectRounds(ours, rping("-c", network.ours, port, count, size), count, size);
  },
};
