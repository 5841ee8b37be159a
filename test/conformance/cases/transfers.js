import assert from "node:assert/strict";
import { RemoteRegion, ScatterList, SendFlags } from "softverbs";
import { assertBytes, assertFields, assertZeroes, needing, REMOTE, randomBytes, SIZES } from "../checks.js";
import { settle } from "../end.js";

const ROOM = Math.max(...SIZES) + 16;
const JUNK = new RemoteRegion({ address: 0xdead0000n, length: 0, rkey: 0x00bad0ff });
const IMMEDIATE = 0xfe_dc_ba_98;

/** `size` bytes went from offset 3 to offset 5, and nowhere else. Clears them for the next round. */
function assertMoved(source, sink, size) {
  assertBytes(sink.bytes.subarray(5, 5 + size), source.bytes.subarray(3, 3 + size), `the ${size} bytes`);
  assertZeroes(sink.bytes.fill(0, 5, 5 + size));
}

/** `count` pieces of uneven lengths, in falling order, with gaps between. */
function scatter(region, count, total) {
  const list = new ScatterList();
  const stride = Math.floor(region.length / count);
  for (let i = 1; i <= count; i++) {
    const length = i === count ? total - list.length : Math.floor(total / count) - i;
    list.add(region, (count - i) * stride + 1, length);
  }
  return list;
}

function gather({ pieces }) {
  return Buffer.concat(pieces.map(({ region, offset, length }) => region.bytes.subarray(offset, offset + length)));
}

export default {
  async "SEND moves every size"(bench) {
    const [a, b] = await bench.pair();
    const [source, sink] = [a.filled(ROOM), b.pd.alloc(ROOM)];
    for (const size of SIZES) {
      b.qp.postRecv(size, sink, 5, ROOM - 5);
      a.qp.postSend(size + 1, source, 3, size);
      const { qpNum } = b.qp;
      assertFields(await b.received(), [{ id: size, opcode: "recv", length: size, qpNum, immediate: undefined }]);
      assertFields(await a.sent(), [{ id: size + 1, opcode: "send", qpNum: a.qp.qpNum }]);
      assertMoved(source, sink, size);
    }
  },

  async "WRITE moves every size"(bench) {
    const [a, b] = await bench.pair();
    const [source, sink] = [a.filled(ROOM), b.pd.alloc(ROOM, REMOTE)];
    for (const size of SIZES) {
      a.qp.postWrite(size, source, 3, size, sink.remote, 5);
      assertFields(await a.sent(), [{ id: size, opcode: "write" }]);
      if (!bench.can.acknowledged) await settle(a, b);
      assertMoved(source, sink, size);
    }
  },

  async "READ moves every size"(bench) {
    const [a, b] = await bench.pair();
    const [source, sink] = [b.filled(ROOM, REMOTE), a.landing(ROOM)];
    for (const size of SIZES) {
      a.qp.postRead(size, sink, 5, size, source.remote, 3);
      assertFields(await a.sent(), [{ id: size, opcode: "read", length: size }]);
      assertMoved(source, sink, size);
    }
  },

  async "a WRITE of no bytes needs no valid key"(bench) {
    const [a, b] = await bench.pair();
    a.qp.postWrite(1, null, 0, 0, JUNK, 0);
    await a.sent();
    await settle(a, b);
  },

  async "a READ of no bytes needs no valid key"(bench) {
    const [a, b] = await bench.pair();
    a.qp.postRead(1, null, 0, 0, JUNK, 0);
    await a.sent();
    await settle(a, b);
  },

  async "both ends send, write and read at once"(bench) {
    const ends = await bench.pair();
    await settle(...ends);
    const size = 70_000;
    const sides = ends.map((end) => ({
      end,
      source: end.filled(size, REMOTE),
      sinks: [end.expect(0, size), end.pd.alloc(size, REMOTE), end.landing(size)],
    }));
    for (const [i, { end, source, sinks }] of sides.entries()) {
      end.qp.postRead(1, sinks[2], 0, size, sides[1 - i].source.remote, 0);
      end.qp.postWrite(2, source, 0, size, sides[1 - i].sinks[1].remote, 0);
      end.qp.postSend(3, source, 0, size);
    }
    for (const [i, { end, sinks }] of sides.entries()) {
      assertFields(await end.sent(3), [{ id: 1 }, { id: 2 }, { id: 3 }]);
      await end.received();
      for (const sink of sinks) assertBytes(sink.bytes, sides[1 - i].source.bytes);
    }
  },

  async "SEND gathers and scatters, and WRITE gathers, as many pieces as the device allows"(bench) {
    const { maxSge } = bench.limits;
    const [a, b] = await bench.pair({ maxSendSge: maxSge, maxRecvSge: maxSge });
    const from = scatter(a.filled(100_000), maxSge, 20_000);
    const [into, written] = [scatter(b.pd.alloc(100_000), maxSge, 20_011), b.pd.alloc(20_000, REMOTE)];
    b.qp.postRecv(1, into, 0, into.length);
    a.qp.postWrite(2, from, 0, from.length, written.remote, 0);
    a.qp.postSend(3, from, 0, from.length);
    assertFields(await b.received(), [{ length: from.length }]);
    assertBytes(gather(into), Buffer.concat([gather(from), new Uint8Array(11)]));
    assertBytes(written.bytes, gather(from));
  },

  async "READ scatters into as many pieces as the device allows, and no more"(bench) {
    const { maxSge, maxReadSge } = bench.limits;
    const [a, b] = await bench.pair({ maxSendSge: maxSge });
    const [source, sink] = [b.filled(20_000, REMOTE), a.landing(100_000)];
    const read = (into) => a.qp.postRead(1, into, 0, into.length, source.remote, 0);
    assert.throws(() => read(scatter(sink, maxReadSge + 1, 20_000)), { code: "ERR_RDMA_LIMIT" });
    const into = scatter(sink, maxReadSge, 20_000);
    read(into);
    await a.sent();
    assertBytes(gather(into), source.bytes);
  },

  async "inline data is copied before the post returns, up to the QP's limit"(bench) {
    const [a, b] = await bench.pair({ maxInlineData: bench.limits.maxInlineData });
    const size = a.qp.capacity.maxInlineData;
    const [data, sink, written] = [randomBytes(size + 1), b.expect(1, size), b.pd.alloc(size, REMOTE)];
    const original = data.slice(0, size);
    const flags = SendFlags.inline | SendFlags.signaled;
    assert.throws(() => a.qp.postSend(2, data, 0, size + 1, flags), { code: "ERR_RDMA_LIMIT" });
    a.qp.postWrite(3, data, 0, size, written.remote, 0, flags);
    a.qp.postSend(4, data, 0, size, flags);
    data.fill(0);
    await Promise.all([a.sent(2), b.received()]);
    assertBytes(sink.bytes, original);
    assertBytes(written.bytes, original);
  },

  async "inline data may be in several pieces"(bench) {
    const [a, b] = await bench.pair();
    const [from, sink] = [scatter(a.filled(300), 3, 50), b.expect(1, 50)];
    a.qp.postSend(2, from, 0, 50, SendFlags.inline);
    await b.received();
    assertBytes(sink.bytes, gather(from));
  },

  async "a READ sees the WRITE before it"(bench) {
    const [a, b] = await bench.pair();
    const [source, middle, sink] = [a.filled(50_000), b.pd.alloc(50_000, REMOTE), a.landing(50_000)];
    a.qp.postWrite(1, source, 0, 50_000, middle.remote, 0);
    a.qp.postRead(2, sink, 0, 50_000, middle.remote, 0);
    await a.sent(2);
    assertBytes(sink.bytes, source.bytes);
  },

  async "a fenced SEND waits for all the READs before it"(bench) {
    const [a, b] = await bench.pair();
    const [source, middle, sink] = [b.filled(90_000, REMOTE), a.landing(90_000), b.expect(1, 90_000)];
    for (const offset of [60_000, 30_000, 0]) a.qp.postRead(2, middle, offset, 30_000, source.remote, offset);
    a.qp.postSend(3, middle, 0, 90_000, SendFlags.fence);
    await b.received();
    assertBytes(sink.bytes, source.bytes);
  },

  async "a WRITE completes behind the READ before it, signalled or not"(bench) {
    const [a, b] = await bench.pair();
    const [source, sink, flag] = [b.filled(1 << 20, REMOTE), a.landing(1 << 20), b.pd.alloc(1, REMOTE)];
    for (const flags of [SendFlags.signaled, SendFlags.none]) {
      sink.bytes.fill(0);
      a.qp.postRead(1, sink, 0, sink.length, source.remote, 0, flags);
      a.qp.postWrite(2, a.filled(1), 0, 1, flag.remote, 0);
      const expected = flags === SendFlags.none ? [{ id: 2 }] : [{ id: 1 }, { id: 2 }];
      assertFields(await a.sent(expected.length), expected);
      assertBytes(sink.bytes, source.bytes);
    }
  },

  async "a READ may be fenced"(bench) {
    const [a, b] = await bench.pair();
    const [source, sink] = [b.filled(64, REMOTE), a.landing(64)];
    a.qp.postRead(1, sink, 0, 32, source.remote, 0);
    await a.sent();
    a.qp.postRead(2, sink, 32, 32, source.remote, 32, SendFlags.fence | SendFlags.signaled);
    if (bench.has("noFencedRead")) return assert.notEqual((await a.sendResults())[0].status, "success");
    await a.sent();
    assertBytes(sink.bytes, source.bytes);
  },

  async "more READs than may be in flight wait their turn"(bench) {
    const [a, b] = await bench.pair();
    const [source, sink] = [b.filled(10_000, REMOTE), a.landing(10_000)];
    const expected = Array.from({ length: 100 }, (_, id) => ({ id }));
    for (const { id } of expected) assert.ok(a.qp.postRead(id, sink, id * 100, 100, source.remote, id * 100));
    assertFields(await a.sent(100), expected);
    assertBytes(sink.bytes, source.bytes);
  },

  "SEND carries immediate data": needing("immediateData", async (bench) => {
    const [a, b] = await bench.pair();
    const source = a.filled(9000);
    for (const length of [0, 9000]) {
      const sink = b.expect(1, 9000);
      a.qp.postSendWithImm(2, source, 0, length, IMMEDIATE);
      assertFields(await b.received(), [{ opcode: "recv", length, immediate: IMMEDIATE }]);
      assertBytes(sink.bytes.subarray(0, length), source.bytes.subarray(0, length));
    }
  }),

  "WRITE with immediate data uses up a receive, and leaves its buffer alone": needing(
    "immediateData",
    async (bench) => {
      const [a, b] = await bench.pair();
      const [source, sink] = [a.filled(9000), b.pd.alloc(9000, REMOTE)];
      for (const length of [0, 9000]) {
        const unused = b.expect(1);
        a.qp.postWriteWithImm(2, source, 0, length, sink.remote, 0, IMMEDIATE);
        assertFields(await b.received(), [{ opcode: "recvWriteWithImm", length, immediate: IMMEDIATE }]);
        assertFields(await a.sent(), [{ opcode: "write" }]);
        assertZeroes(unused.bytes);
      }
      assertBytes(sink.bytes, source.bytes);
    },
  ),

  "a transfer survives injected faults": needing("faults", async (bench) => {
    const [a, b] = await bench.pair();
    const [source, sink] = [a.filled(200_000), b.expect(1, 200_000)];
    a.device.faults.add({ action: "drop", nth: 3 });
    a.qp.postSend(2, source, 0, 200_000);
    await Promise.all([a.sent(), b.received()]);
    assertBytes(sink.bytes, source.bytes);
    assert.equal(a.device.faults.counts().dropped, 1);
  }),

  "a UC QP sends and writes": needing("unreliableConnections", async (bench) => {
    const [a, b] = bench.manualPair({ type: "uc" });
    const [source, sink, written] = [a.filled(9000), b.expect(1, 9000), b.pd.alloc(9000, REMOTE)];
    a.qp.postWrite(2, source, 0, 9000, written.remote, 0);
    a.qp.postSend(3, source, 0, 9000);
    await Promise.all([a.sent(2), b.received()]);
    assertBytes(sink.bytes, source.bytes);
    assertBytes(written.bytes, source.bytes);
  }),
};
