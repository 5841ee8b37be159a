import { describe, expect, test } from "vitest";
import { startCapture } from "./support/capture.js";
import { IPV4, NETWORKS } from "./support/lab.js";
import { dropPackets, losePackets } from "./support/loss.js";
import { ROLES } from "./support/rping.js";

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
