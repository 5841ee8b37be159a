import { describe, expect, test } from "vitest";
import { RemoteRegion, WcOpcode, WcStatus } from "../../src/index.js";
import { IPV4, IPV6, NETWORKS } from "./support/lab.js";
import { losePackets } from "./support/loss.js";
import { ALL_RIGHTS, connectPair, DIRECTIONS, expectContents, noise, part } from "./support/pair.js";

const MIB = 2 ** 20;
const succeeded = (opcode: number) => ({ status: WcStatus.success, opcode });

/** Moves a message of each length, and checks that those bytes changed and the gaps between them did not. */
async function checkTransfers({ requester, responder }, op: "send" | "write" | "read", lengths: number[]) {
  const GAP = 5;
  const total = lengths.reduce((sum, length) => sum + length + GAP, GAP);
  const [data, expected] = [noise(total, 1), noise(total, 2)];
  const [from, to] = op === "read" ? [responder, requester] : [requester, responder];
  const source = await from.register(data, ALL_RIGHTS);
  const sink = await to.register(expected, ALL_RIGHTS);
  const [local, remote] = op === "read" ? [sink, source] : [source, sink];

  let offset = GAP;
  for (const length of lengths) {
    // The receive has room to spare, where padding would land.
    if (op === "send") await responder.postRecv(part(sink, offset, length + GAP));
    await requester.post({ op, local: part(local, offset, length), remote: remote.remote.slice(offset, length) });
    data.copy(expected, offset, offset, offset + length);
    offset += length + GAP;
  }
  for (const byteLength of lengths) {
    expect(await requester.completion()).toMatchObject(succeeded(WcOpcode[op]));
    if (op === "send")
      expect(await responder.completion()).toEqual({ ...succeeded(WcOpcode.recv), qpNum: responder.qpNum, byteLength });
  }
  await expectContents(sink, expected);
}

describe.each(DIRECTIONS)("%s", (direction) => {
  test.for([
    { pathMtu: 256, network: IPV4 },
    { pathMtu: 512, network: IPV6 },
    { pathMtu: 1024, network: IPV4 },
    { pathMtu: 2048, network: IPV4 },
    { pathMtu: 4096, network: IPV4 },
    { pathMtu: 4096, network: IPV6 },
  ] as const)("SEND, WRITE and READ move odd lengths at path MTU $pathMtu over $network.family", async (options) => {
    const pair = await connectPair(direction, options);
    const mtu = options.pathMtu;
    const lengths = [1, 2, 3, 4, mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 2, 70_001];
    for (const op of ["send", "write", "read"] as const) await checkTransfers(pair, op, lengths);
  });

  test.for(["send", "write", "read"] as const)("one %s moves several MiB", async (op) => {
    await checkTransfers(await connectPair(direction, { pathMtu: 4096 }), op, [6 * MIB + 3]);
  });

  test.for(NETWORKS)("SEND, WRITE and READ survive a loss of 3 in 100 over $family", async (network) => {
    const loss = await losePackets(3);
    const pair = await connectPair(direction, { network });
    const lengths = Array.from({ length: 24 }, (_, i) => 1 + i * 1777);
    for (const op of ["send", "write", "read"] as const) await checkTransfers(pair, op, lengths);
    const { toLinux, fromLinux } = await loss.dropped();
    expect(Math.min(toLinux, fromLinux)).toBeGreaterThan(0);
  });

  test("empty requests succeed, whatever key and address they name", async () => {
    const { requester, responder } = await connectPair(direction);
    const remote = new RemoteRegion({ address: 0xdead_beef_0000n, length: 0, rkey: 0xbad });
    await responder.postRecv();
    await responder.postRecv();
    expect(await requester.perform({ op: "write", remote })).toMatchObject(succeeded(WcOpcode.write));
    expect(await requester.perform({ op: "read", remote })).toMatchObject(succeeded(WcOpcode.read));
    expect(await requester.perform({ op: "send" })).toMatchObject(succeeded(WcOpcode.send));
    expect(await responder.completion()).toEqual({
      ...succeeded(WcOpcode.recv),
      qpNum: responder.qpNum,
      byteLength: 0,
    });
    await requester.post({ op: "writeWithImm", remote, immediate: 7 });
    const received = await responder.completion();
    expect(received).toEqual({
      ...succeeded(WcOpcode.recvWriteWithImm),
      qpNum: responder.qpNum,
      byteLength: 0,
      immediate: 7,
    });
  });

  test.for([13, 2501])("a SEND and a WRITE of %i bytes deliver immediate data", async (byteLength) => {
    const { requester, responder } = await connectPair(direction);
    const data = noise(byteLength, 1);
    const local = part(await requester.register(data));
    const inbox = await responder.register(Buffer.alloc(byteLength));
    const target = await responder.register(Buffer.alloc(byteLength), { remoteWrite: true });
    await responder.postRecv(part(inbox));
    await responder.postRecv();

    const send = { op: "sendWithImm", local, immediate: 0xf1e2d3c4 } as const;
    expect(await requester.perform(send)).toMatchObject(succeeded(WcOpcode.send));
    expect(await responder.completion()).toEqual({
      ...succeeded(WcOpcode.recv),
      qpNum: responder.qpNum,
      byteLength,
      immediate: 0xf1e2d3c4,
    });
    await expectContents(inbox, data);

    const write = { op: "writeWithImm", local, remote: target.remote, immediate: 0x01020304 } as const;
    expect(await requester.perform(write)).toMatchObject(succeeded(WcOpcode.write));
    const received = await responder.completion();
    expect(received).toEqual({
      ...succeeded(WcOpcode.recvWriteWithImm),
      qpNum: responder.qpNum,
      byteLength,
      immediate: 0x01020304,
    });
    await expectContents(target, data);
  });
});
