import { describe, expect, test } from "vitest";
import { startCapture } from "./support/capture.js";
import { guest, IPV4, linuxListens, NETWORKS, type Network, softverbs } from "./support/lab.js";
import { dropPackets, losePackets } from "./support/loss.js";

/** A port of its own for each run, so that nothing left of one can answer the next. */
let lastPort = 7200;

function rping(role: "-s" | "-c", address: string, port: number, count: number, size: number) {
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

const ROLES = {
  async client(network: Network, count: number, size: number) {
    const port = ++lastPort;
    const linux = rping("-s", network.linux, port, count, size);
    await linuxListens(port);
    const ours = softverbs("ping", network.linux, "--port", `${port}`, "--count", `${count}`, "--size", `${size}`);
    await expectRounds(ours, linux, count, size);
  },

  async server(network: Network, count: number, size: number) {
    const port = ++lastPort;
    const ours = softverbs("ping", network.ours, "--listen", "--port", `${port}`);
    await ours.says(/Listening on/);
    await expectRounds(ours, rping("-c", network.ours, port, count, size), count, size);
  },
};

const CM_ATTRIBUTES = { REQ: 0x10, REP: 0x13, RTU: 0x14, DREQ: 0x15, DREP: 0x16 };

/** An nftables match. In bits from the UDP header lie the BTH's destination QP and the MAD's attribute. */
function first(message: keyof typeof CM_ATTRIBUTES): string {
  return `@th,104,24 1 @th,352,16 ${CM_ATTRIBUTES[message]} numgen inc mod 1000 0`;
}

const KINDS_SENT = {
  client: ["CM: ConnectRequest", "CM: DisconnectRequest", "CM: ReadyToUse", "RC RDMA Read Response Only"],
  server: ["CM: ConnectReply", "CM: DisconnectReply", "RC RDMA Read Request", "RC RDMA Write Only"],
};

describe.each(["client", "server"] as const)("softverbs ping as the %s of rping", (role) => {
  test.for(NETWORKS)("passes over $family, in packets that tshark accepts", async (network) => {
    const capture = await startCapture();
    await ROLES[role](network, 5, 64);
    const { complaints, kinds } = await capture.dissect();
    expect(complaints).toEqual([]);
    expect(kinds).toEqual(expect.arrayContaining([...KINDS_SENT[role], "RC Send Only", "RC Acknowledge"]));
  });

  test.for(NETWORKS)("passes over $family at rping's largest size", (network) => ROLES[role](network, 5, 65_535));

  test.for(NETWORKS)("passes over $family with a loss of 3 in 100 each way", async (network) => {
    const loss = await losePackets(3);
    await ROLES[role](network, 25, 40_001);
    const { toLinux, fromLinux } = await loss.dropped();
    expect(Math.min(toLinux, fromLinux)).toBeGreaterThan(0);
  });
});

test.for([
  ["client", "REQ", "toLinux"],
  ["client", "REP", "fromLinux"],
  ["client", "RTU", "toLinux"],
  ["client", "DREQ", "toLinux"],
  ["client", "DREP", "fromLinux"],
  ["server", "REP", "toLinux"],
  ["server", "RTU", "fromLinux"],
  ["server", "DREQ", "fromLinux"],
] as const)("softverbs ping as the %s of rping passes when the first %s is lost", async ([role, message, way]) => {
  const loss = await dropPackets({ [way]: first(message) });
  await ROLES[role](IPV4, 2, 64);
  expect((await loss.dropped())[way]).toBe(1);
});
