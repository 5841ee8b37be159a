import { describe, expect, test } from "vitest";
import { RemoteRegion, WcStatus } from "../../src/index.js";
import { eventually } from "./support/lab.js";
import { ALL_RIGHTS, connectPair, DIRECTIONS, expectContents, noise, part } from "./support/pair.js";

const LENGTH = 3000;

const same = (remote) => remote;
const wrongKey = (remote) => new RemoteRegion({ ...remote, rkey: (remote.rkey ^ 1) >>> 0 });
const shifted = (by: bigint) => (remote) => new RemoteRegion({ ...remote, address: remote.address + by });

describe.each(DIRECTIONS)("%s", (direction) => {
  const rnrCounter = direction === "softverbs to Linux" ? "rcvd_rnr_err" : "send_rnr_err";

  test("a SEND waits through RNR NAKs until a receive is posted", async () => {
    const { requester, responder, device } = await connectPair(direction);
    const data = noise(LENGTH, 1);
    const inbox = await responder.register(Buffer.alloc(LENGTH));
    await requester.post({ op: "send", local: part(await requester.register(data)) });
    // More than seven, for an rnrRetry of 7 means forever.
    await eventually(() => expect(device.counters()[rnrCounter]).toBeGreaterThan(8));
    await responder.postRecv(part(inbox));
    expect(await requester.completion()).toMatchObject({ status: WcStatus.success });
    expect(await responder.completion()).toMatchObject({ status: WcStatus.success, byteLength: LENGTH });
    await expectContents(inbox, data);
  });

  test("a SEND fails when its RNR retries run out, and later requests are flushed", async () => {
    const { requester, device } = await connectPair(direction, { rnrRetry: 2 });
    expect(await requester.perform({ op: "send" })).toEqual({ status: WcStatus.rnrRetryExceeded });
    expect(device.counters()[rnrCounter]).toBe(3);
    expect(await requester.perform({ op: "send" })).toEqual({ status: WcStatus.flushed });
  });

  test.for([
    { what: "a WRITE with a wrong key", op: "write", rights: ALL_RIGHTS, aim: wrongKey },
    { what: "a WRITE that ends one byte too late", op: "write", rights: ALL_RIGHTS, aim: shifted(1n) },
    { what: "a WRITE without the right", op: "write", rights: { remoteRead: true }, aim: same },
    { what: "a READ that starts one byte too early", op: "read", rights: ALL_RIGHTS, aim: shifted(-1n) },
    { what: "a READ without the right", op: "read", rights: { remoteWrite: true }, aim: same },
    { what: "an atomic without the right", op: "fetchAdd", rights: { remoteWrite: true }, aim: same },
  ] as const)("$what is an access error, and changes no memory", async ({ op, rights, aim }) => {
    const { requester, responder } = await connectPair(direction);
    const [mine, theirs] = [noise(LENGTH, 1), noise(LENGTH, 2)];
    const region = await requester.register(mine);
    const target = await responder.register(theirs, rights);
    const local = part(region, 0, op === "fetchAdd" ? 8 : LENGTH);
    const completion = await requester.perform({ op, local, remote: aim(target.remote), add: 1n });
    expect(completion).toEqual({ status: WcStatus.remoteAccess });
    await expectContents(target, theirs);
    await expectContents(region, mine);
  });
});

// Linux's library refuses to post one, so this has only one direction.
test("a misaligned atomic is an invalid request, and changes no memory", async () => {
  const { requester, responder } = await connectPair("softverbs to Linux");
  const target = await responder.register(noise(16, 1), ALL_RIGHTS);
  const local = part(await requester.register(Buffer.alloc(8)));
  const completion = await requester.perform({ op: "fetchAdd", local, remote: target.remote.slice(4), add: 1n });
  expect(completion).toEqual({ status: WcStatus.remoteInvalidRequest });
  await expectContents(target, noise(16, 1));
});
