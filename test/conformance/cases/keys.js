import assert from "node:assert/strict";
import { ScatterList } from "softverbs";
import { assertBytes, assertFields, assertZeroes, needing, REMOTE } from "../checks.js";
import { settle } from "../end.js";
import { assertReadRefused, assertWriteRefused } from "../refusals.js";

/** `b` lends 64 bytes from the middle of a region, through a window. */
async function lendWindow(bench, type, rights = REMOTE) {
  const [a, b] = await bench.pair();
  await settle(a, b);
  const window = b.pd.allocMw(type);
  const region = b.pd.alloc(4096, { windowBind: true });
  b.qp.postBind(1, window, region, 1000, 64, rights);
  assertFields(await b.sent(), [{ id: 1, opcode: "bind" }]);
  return { a, b, window, region, remote: window.remote, lent: () => region.bytes.subarray(1000, 1064) };
}

/** `end` registers the end of one page and the start of an earlier one as 64 bytes. */
async function registerFast(end) {
  const fast = end.pd.allocMr({ maxPages: 2 });
  const pool = end.pd.alloc(3 * 4096);
  assert.equal(fast.map(new ScatterList().add(pool, 3 * 4096 - 24, 24).add(pool, 0, 40)), 64);
  end.qp.postRegister(1, fast, REMOTE);
  assertFields(await end.sent(), [{ id: 1, opcode: "register" }]);
  const lent = () => Buffer.concat([pool.bytes.subarray(-24), pool.bytes.subarray(0, 40)]);
  return { fast, remote: fast.remote, lent };
}

async function lendFast(bench) {
  const [a, b] = await bench.pair();
  await settle(a, b);
  return { a, b, ...(await registerFast(b)) };
}

async function assertUsable({ a, b, remote, lent }) {
  const [source, sink] = [a.filled(64), a.landing(64)];
  a.qp.postWrite(2, source, 0, 64, remote, 0);
  a.qp.postRead(3, sink, 0, 64, remote, 0);
  await a.sent(2);
  await settle(a, b);
  assertBytes(lent(), source.bytes);
  assertBytes(sink.bytes, source.bytes);
}

/** The two ways to end a key, for each kind that can be ended. */
function invalidations(kind, capability, lend) {
  return {
    [`${kind} works until it is invalidated`]: needing([capability, "invalidate"], async (bench) => {
      const loan = await lend(bench);
      await assertUsable(loan);
      loan.b.qp.postInvalidate(4, loan.remote.rkey);
      assertFields(await loan.b.sent(), [{ id: 4, opcode: "invalidate" }]);
      await assertWriteRefused(bench, loan.a, loan.remote);
    }),

    [`${kind} is ended by a SEND with invalidate`]: needing([capability, "invalidate"], async (bench) => {
      const { a, b, remote } = await lend(bench);
      b.expect(4);
      a.qp.postSendWithInvalidate(5, a.filled(8), 0, 8, remote.rkey);
      assertFields(await b.received(), [{ length: 8, invalidatedKey: remote.rkey, immediate: undefined }]);
      await a.sent();
      await assertReadRefused(bench, a, remote);
    }),
  };
}

export default {
  ...invalidations("a type 2 window", "memoryWindows", (bench) => lendWindow(bench, 2)),
  ...invalidations("a fast region", "fastRegistration", lendFast),

  "a type 1 window works until it is bound again": needing("memoryWindows", async (bench) => {
    const loan = await lendWindow(bench, 1);
    const { a, b, window, region, remote } = loan;
    await assertUsable(loan);
    b.qp.postBind(4, window, region, 2000, 64, REMOTE);
    await b.sent();
    await assertUsable({ a, b, remote: window.remote, lent: () => region.bytes.subarray(2000, 2064) });
    await assertWriteRefused(bench, a, remote);
  }),

  "a window grants only its own rights": needing("memoryWindows", async (bench) => {
    const { a, region, remote } = await lendWindow(bench, 2, { remoteRead: true });
    await assertWriteRefused(bench, a, remote);
    assertZeroes(region.bytes);
  }),

  "a window grants only its own bytes": needing("memoryWindows", async (bench) => {
    const { a, region, remote } = await lendWindow(bench, 2);
    await assertWriteRefused(bench, a, remote, 60);
    assertZeroes(region.bytes);
  }),

  "a window cannot be bound to a region that does not allow it": needing("memoryWindows", async (bench) => {
    const [a] = await bench.pair();
    a.qp.postBind(1, a.pd.allocMw(2), a.pd.alloc(64), 0, 64, REMOTE);
    assertFields(await a.sendResults(), [{ status: "bindError" }]);
  }),

  "a region cannot be closed while a window is bound to it": needing("memoryWindows", async (bench) => {
    const { window, region } = await lendWindow(bench, 1);
    assert.throws(() => region.close(), { code: "ERR_RDMA_IN_USE" });
    window.close();
    region.close();
  }),

  "a READ with invalidate ends the key that it landed in": needing(
    ["fastRegistration", "readWithInvalidate"],
    async (bench) => {
      const [a, b] = await bench.pair();
      const { fast, remote, lent } = await registerFast(a);
      const source = b.filled(64, REMOTE);
      a.qp.postReadWithInvalidate(2, fast, 0, 64, source.remote, 0);
      assertFields(await a.sent(), [{ id: 2, opcode: "read" }]);
      assertBytes(lent(), source.bytes);
      await assertWriteRefused(bench, b, remote);
    },
  ),

  "an ordinary region cannot be invalidated locally": needing("invalidate", async (bench) => {
    const [a] = await bench.pair();
    a.qp.postInvalidate(1, a.pd.alloc(64, REMOTE).rkey);
    assert.notEqual((await a.sendResults())[0].status, "success");
  }),

  "an ordinary region cannot be invalidated by the peer": needing("invalidate", async (bench) => {
    const [a, b] = await bench.pair();
    b.expect(1);
    a.qp.postSendWithInvalidate(2, a.filled(8), 0, 8, b.pd.alloc(64, REMOTE).rkey);
    assert.notEqual((await b.recvResults())[0].status, "success");
  }),
};
