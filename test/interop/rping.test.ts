import { describe, expect, test } from "vitest";
import { startCapture } from "./support/capture.js";
import { IPV4, NETWORKS } from "./support/lab.js";
import { type CmMessage, dropPackets, every, losePackets } from "./support/loss.js";
import { ROLES } from "./support/rping.js";

function first(message: CmMessage): string {
  return `${every(message)} numgen inc mod 1000 0`;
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
