import assert from "node:assert/strict";
import { FlushFlags } from "softverbs";
import { assertBytes, assertFields, assertZeroes, needing, REMOTE } from "../checks.js";

const BIG = 0xfedc_ba98_7654_3211n;

function wordsOf({ bytes }) {
  return new BigUint64Array(bytes.buffer, bytes.byteOffset, bytes.length / 8);
}

/** The rights are asked for only where they exist, so that it is the request that is refused. */
async function setUp(bench, words = 2) {
  const [a, b] = await bench.pair();
  const target = b.pd.alloc(16, { ...REMOTE, remoteAtomic: bench.can.atomics });
  return { a, b, target, results: a.pd.alloc(8 * words) };
}

export default {
  "fetch-and-add gives the old value, and wraps at 64 bits": needing("atomics", async (bench) => {
    const { a, target, results } = await setUp(bench);
    wordsOf(target)[1] = BIG;
    a.qp.postFetchAdd(1, results, 0, target.remote, 8, BIG);
    assertFields(await a.sent(), [{ opcode: "fetchAdd", length: 8 }]);
    assert.deepEqual([...wordsOf(results), ...wordsOf(target)], [BIG, 0n, 0n, BigInt.asUintN(64, 2n * BIG)]);
  }),

  "compare-and-swap swaps only on a match of all 64 bits": needing("atomics", async (bench) => {
    const { a, target, results } = await setUp(bench);
    wordsOf(target)[0] = BIG;
    a.qp.postCompareSwap(1, results, 0, target.remote, 0, BIG ^ (1n << 40n), 5n);
    a.qp.postCompareSwap(2, results, 8, target.remote, 0, BIG, BIG - 1n);
    assertFields(await a.sent(2), [{ opcode: "compareSwap" }, { opcode: "compareSwap" }]);
    assert.deepEqual([...wordsOf(results), ...wordsOf(target)], [BIG, BIG, BIG - 1n, 0n]);
  }),

  "a run of atomics executes in order, each once": needing("atomics", async (bench) => {
    const { a, target, results } = await setUp(bench, 50);
    for (let i = 0; i < 50; i++) a.qp.postFetchAdd(i, results, 8 * i, target.remote, 0, 1n);
    await a.sent(50);
    assert.deepEqual([...wordsOf(results), wordsOf(target)[0]], [...Array(51).keys()].map(BigInt));
  }),

  "a misaligned atomic is an invalid request": needing("atomics", async (bench) => {
    const { a, target, results } = await setUp(bench);
    a.qp.postFetchAdd(1, results, 0, target.remote, 4, 1n);
    const status = bench.has("checksAtomicAlignment") ? "localOperation" : "remoteInvalidRequest";
    assertFields(await a.sendResults(), [{ status }]);
    assertZeroes(target.bytes);
  }),

  "an atomic needs its own right": needing("atomics", async (bench) => {
    const { a, b, results } = await setUp(bench);
    const target = b.pd.alloc(8, REMOTE);
    a.qp.postFetchAdd(1, results, 0, target.remote, 0, 1n);
    assertFields(await a.sendResults(), [{ status: "remoteAccess" }]);
    assertZeroes(target.bytes);
  }),

  "ATOMIC WRITE stores 8 bytes": needing("atomicWrite", async (bench) => {
    const { a, target } = await setUp(bench);
    a.qp.postAtomicWrite(1, target.remote, 8, BIG);
    assertFields(await a.sent(), [{ opcode: "atomicWrite" }]);
    assert.deepEqual([...wordsOf(target)], [0n, BIG]);
  }),

  "FLUSH completes behind the WRITE before it": needing("flush", async (bench) => {
    const [a, b] = await bench.pair();
    const [source, sink] = [a.filled(9000), b.pd.alloc(9000, { ...REMOTE, flushGlobal: bench.can.flush })];
    a.qp.postWrite(1, source, 0, 9000, sink.remote, 0);
    a.qp.postFlush(2, sink.remote, 0, 9000, FlushFlags.global);
    assertFields(await a.sent(2), [{ opcode: "write" }, { opcode: "flush" }]);
    assertBytes(sink.bytes, source.bytes);
  }),
};
