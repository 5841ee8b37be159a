import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createSharedBuffer } from "softverbs";
import { assertBytes, assertZeroes, needing, REMOTE, randomBytes } from "../checks.js";
import { settle } from "../end.js";
import { assertWriteRefused } from "../refusals.js";

/** Writes random bytes to all of `remote`, and gives them. */
async function fill(a, b, remote) {
  const source = a.filled(remote.length);
  a.qp.postWrite(1, source, 0, source.length, remote, 0);
  await a.sent();
  await settle(a, b);
  return source.bytes;
}

export default {
  async "a buffer is registered in place, wherever it starts"(bench) {
    const [a, b] = await bench.pair();
    const bytes = new Uint8Array(10_000);
    const written = await fill(a, b, b.pd.regMr(bytes.subarray(13, 9013), REMOTE).remote);
    assertBytes(bytes.subarray(13, 9013), written);
    assertZeroes(bytes.fill(0, 13, 9013));
  },

  async "a small buffer is registered in place too"(bench) {
    const [a, b] = await bench.pair();
    // V8 keeps one so small in its heap, where it moves.
    const bytes = new Uint8Array(8);
    const written = await fill(a, b, b.pd.regMr(bytes, REMOTE).remote);
    assertBytes(bytes, written);
  },

  async "a region is named by the iova that it was given"(bench) {
    const [a, b] = await bench.pair();
    const allocate = () => b.pd.alloc(9000, { ...REMOTE, iova: 0xfedc_ba98_0000_0000n });
    if (bench.has("noIova")) return assert.throws(allocate, { code: "ERR_RDMA_NOT_SUPPORTED" });
    const region = allocate();
    assert.equal(region.remote.address, 0xfedc_ba98_0000_0000n);
    const written = await fill(a, b, region.remote.slice(5000));
    assertBytes(region.bytes.subarray(5000), written);
    const echo = a.expect(2, 4000);
    b.qp.postSend(3, region, 5000, 4000);
    await a.received();
    assertBytes(echo.bytes, written);
  },

  async "a region still works after a child has been spawned and its pages written"(bench) {
    const [a, b] = await bench.pair();
    const bytes = new Uint8Array(9000);
    const region = b.pd.regMr(bytes, REMOTE);
    execFileSync("true");
    bytes.fill(1);
    const written = await fill(a, b, region.remote);
    assertBytes(bytes, written);
  },

  "a region is re-registered with new rights": needing("reregistration", async (bench) => {
    const [a, b] = await bench.pair();
    const region = b.pd.alloc(64);
    region.reregister({ access: REMOTE });
    const written = await fill(a, b, region.remote);
    assertBytes(region.bytes, written);
    region.reregister({ access: { localWrite: true } });
    await assertWriteRefused(bench, a, region.remote);
  }),

  "a region is re-registered with new bytes": needing("reregistration", async (bench) => {
    const [a, b] = await bench.pair();
    const [before, after] = [new Uint8Array(100), new Uint8Array(9000)];
    const region = b.pd.regMr(before, REMOTE);
    region.reregister({ bytes: after });
    const written = await fill(a, b, region.remote);
    assertBytes(after, written);
    assertZeroes(before);
  }),

  "a memfd's region is written and read without a copy": needing("dmaBuf", async (bench) => {
    const [a, b] = await bench.pair();
    const shared = bench.own(createSharedBuffer(16_384));
    const region = b.pd.regDmaBufMr({ fd: shared.fd, offset: 4100, length: 9000, ...REMOTE });
    const written = await fill(a, b, region.remote);
    assertBytes(shared.bytes.subarray(4100, 13_100), written);
    shared.bytes.set(randomBytes(16_384));
    const sink = a.landing(9000);
    a.qp.postRead(2, sink, 0, 9000, region.remote, 0);
    await a.sent();
    assertBytes(sink.bytes, shared.bytes.subarray(4100, 13_100));
  }),
};
