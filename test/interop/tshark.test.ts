import { expect, test } from "vitest";
import { WcStatus } from "../../src/index.js";
import { startCapture } from "./support/capture.js";
import { NETWORKS } from "./support/lab.js";
import { ALL_RIGHTS, connectPair, DIRECTIONS, datagramPair, noise, part } from "./support/pair.js";

/** Every operation, in one packet and in three, and at last a request that earns a NAK. */
async function exercise({ requester, responder }) {
  const region = await requester.register(noise(2501, 1));
  const target = await responder.register(noise(2501, 2), ALL_RIGHTS);
  const operands = { remote: target.remote, immediate: 1, add: 1n, compare: 2n, swap: 3n };
  const perform = async (op, length) =>
    (await requester.perform({ op, local: part(region, 0, length), ...operands })).status;

  for (const length of [0, 101, 2501]) {
    for (const op of ["send", "sendWithImm", "write", "writeWithImm", "read"]) {
      await responder.postRecv(part(target));
      expect(await perform(op, length)).toBe(WcStatus.success);
    }
  }
  for (const op of ["compareSwap", "fetchAdd"]) expect(await perform(op, 8)).toBe(WcStatus.success);
  operands.remote = target.remote.slice(1);
  expect(await perform("write", 2501)).toBe(WcStatus.remoteAccess);
}

test.for(NETWORKS)("tshark dissects every kind of RC packet that we send over $family", async (network) => {
  const capture = await startCapture();
  for (const direction of DIRECTIONS) await exercise(await connectPair(direction, { network }));
  const { complaints, kinds } = await capture.dissect();
  expect(complaints).toEqual([]);
  expect(kinds).toEqual([
    "RC Acknowledge",
    "RC Atomic Acknowledge",
    "RC Compare Swap",
    "RC Fetch Add",
    "RC RDMA Read Request",
    "RC RDMA Read Response First",
    "RC RDMA Read Response Last",
    "RC RDMA Read Response Middle",
    "RC RDMA Read Response Only",
    "RC RDMA Write First",
    "RC RDMA Write Last",
    "RC RDMA Write Last Immediate",
    "RC RDMA Write Middle",
    "RC RDMA Write Only",
    "RC RDMA Write Only Immediate",
    "RC Send First",
    "RC Send Last",
    "RC Send Last Immediate",
    "RC Send Middle",
    "RC Send Only",
    "RC Send Only Immediate",
  ]);
});

test.for(NETWORKS)("tshark dissects our UC, UD and invalidating packets over $family", async (network) => {
  const capture = await startCapture();
  const unreliable = await connectPair("softverbs to Linux", { network, type: "uc" });
  const { requester, responder } = await connectPair("softverbs to Linux", { network });
  const { sender, to } = await datagramPair("softverbs to Linux", network);
  const source = await unreliable.requester.register(noise(2501, 1));
  const { remote } = await unreliable.responder.register(noise(2501, 2), ALL_RIGHTS);
  const message = await requester.register(noise(2501, 3));
  const inbox = await responder.register(noise(2501, 4), { windowBind: true });

  for (const length of [101, 2501]) {
    for (const op of ["send", "sendWithImm", "write", "writeWithImm"] as const) {
      await unreliable.requester.perform({ op, local: part(source, 0, length), remote, immediate: 1 });
    }
    const { rkey } = await responder.bind(await responder.createWindow(2), part(inbox), { remoteRead: true });
    await responder.completion();
    await responder.postRecv(part(inbox));
    await requester.perform({ op: "sendWithInvalidate", local: part(message, 0, length), rkey });
    expect(await responder.completion()).toMatchObject({ invalidatedKey: rkey });
  }
  const local = part(await sender.register(noise(101, 5)));
  for (const op of ["send", "sendWithImm"] as const) await sender.perform({ op, local, to, immediate: 1 });

  const { complaints, kinds } = await capture.dissect();
  expect(complaints).toEqual([]);
  expect(kinds).toEqual([
    "RC Send First",
    "RC Send Last Invalidate",
    "RC Send Middle",
    "RC Send Only Invalidate",
    "UC RDMA Write First",
    "UC RDMA Write Last",
    "UC RDMA Write Last Immediate",
    "UC RDMA Write Middle",
    "UC RDMA Write Only",
    "UC RDMA Write Only Immediate",
    "UC Send First",
    "UC Send Last",
    "UC Send Last Immediate",
    "UC Send Middle",
    "UC Send Only",
    "UC Send Only Immediate",
    "UD Send Only",
    "UD Send Only Immediate",
  ]);
});
