import assert from "node:assert/strict";
import { Completions, RemoteRegion, SendFlags } from "softverbs";
import { assertBytes, assertFields, assertZeroes, needing, REMOTE } from "../checks.js";
import { assertReadRefused, assertRefused, assertWriteRefused, tooLongCodes } from "../refusals.js";

const flushed = (...ids) => ids.map((id) => ({ id, status: "flushed" }));

function badSendStatus(bench) {
  if (bench.has("badSendIsFlushed")) return "flushed";
  return bench.has("vagueSendError") ? "localOperation" : "localProtection";
}

/** Ways to name 16 bytes that the peer must refuse. `lend` registers the bytes at the peer. */
const TRESPASSES = {
  "with a wrong key": (lend) => {
    const { remote } = lend(REMOTE);
    return new RemoteRegion({ ...remote, rkey: (remote.rkey ^ 0x5500) >>> 0 });
  },
  "past the end of a region": (lend) => {
    const { remote } = lend(REMOTE);
    return new RemoteRegion({ ...remote, address: remote.address + BigInt(remote.length - 15) });
  },
  "before the start of a region": (lend) => {
    const { remote } = lend(REMOTE);
    return new RemoteRegion({ ...remote, address: remote.address - 1n });
  },
  "without the right": (lend, otherRight) => lend(otherRight).remote,
  "in another PD": (lend, _, device) => lend(REMOTE, device.allocPd()).remote,
  "in a region that was closed": (lend) => {
    const region = lend(REMOTE);
    const { remote } = region;
    region.close();
    return remote;
  },
};

function trespasses(operation, otherRight, assertRefusal) {
  const attempt = (trespass) => async (bench) => {
    const [a, b] = await bench.pair();
    const bytes = new Uint8Array(256).fill(7);
    const lend = (rights, pd = b.pd) => pd.regMr(bytes.subarray(64, 192), rights);
    await assertRefusal(bench, a, trespass(lend, otherRight, b.device));
    assertBytes(bytes, new Uint8Array(256).fill(7));
  };
  return Object.fromEntries(
    Object.entries(TRESPASSES).map(([how, trespass]) => [`a ${operation} ${how} is refused`, attempt(trespass)]),
  );
}

export default {
  ...trespasses("WRITE", { remoteRead: true }, assertWriteRefused),
  ...trespasses("READ", { remoteWrite: true }, assertReadRefused),

  async "the side that refuses an access gets an event, and its QP is flushed"(bench) {
    const [a, b] = await bench.pair();
    b.expect(2);
    await assertWriteRefused(bench, a, b.pd.alloc(64).remote);
    assertFields(await b.recvResults(), flushed(2));
    assert.equal(b.qp.query().state, "error");
    if (bench.has("noAccessEvent")) assert.deepEqual(b.eventsSoFar("qpAccessError"), []);
    else assert.equal((await b.event("qpAccessError")).qp, b.qp);
  },

  async "a SEND from outside its region fails, though unsignalled, and what follows is flushed"(bench) {
    const [a, b] = await bench.pair();
    const sink = b.expect(1, 128);
    const source = a.filled(64);
    a.qp.postSend(2, source, 1, 64, SendFlags.none);
    a.qp.postSend(3, source, 0, 64);
    assertFields(await a.sendResults(2), [{ id: 2, status: badSendStatus(bench) }, ...flushed(3)]);
    assertZeroes(sink.bytes);
  },

  async "a SEND from a region of another PD fails"(bench) {
    const [a, b] = await bench.pair();
    b.expect(1);
    a.qp.postSend(2, a.device.allocPd().alloc(8), 0, 8);
    assertFields(await a.sendResults(), [{ id: 2, status: badSendStatus(bench) }]);
  },

  async "a READ into a region without localWrite fails"(bench) {
    const [a, b] = await bench.pair();
    const sink = a.pd.alloc(64, { localWrite: false });
    a.qp.postRead(1, sink, 0, 64, b.filled(64, REMOTE).remote, 0);
    assertFields(await a.sendResults(), [{ id: 1, status: "localProtection" }]);
    assertZeroes(sink.bytes);
  },

  async "a receive into a region without localWrite fails at both ends"(bench) {
    const [a, b] = await bench.pair();
    const sink = b.pd.alloc(64, { localWrite: false });
    b.qp.postRecv(1, sink, 0, 64);
    a.qp.postSend(2, a.filled(64), 0, 64);
    const status = bench.has("vagueReceiveError") ? "localOperation" : "localProtection";
    assertFields(await b.recvResults(), [{ id: 1, status }]);
    await assertRefused(bench, a, "ERR_RDMA_REMOTE_OPERATION");
    assertZeroes(sink.bytes);
  },

  async "a receive that is too small fails at both ends, and is not overrun"(bench) {
    const [a, b] = await bench.pair();
    const sink = b.pd.alloc(128);
    b.qp.postRecv(1, sink, 0, 64);
    b.expect(2);
    a.qp.postSend(3, a.filled(65), 0, 65);
    const { receive, send } = tooLongCodes(bench);
    const results = await b.recvResults(2);
    assertFields(results, [{ id: 1 }, ...flushed(2)]);
    assertFields(results[0].error, { code: receive });
    await assertRefused(bench, a, send);
    assertZeroes(sink.bytes.subarray(64));
  },

  async "a SEND that finds no receive waits for one, or without rnrRetry ends the connection"(bench) {
    const [a, b] = await bench.pair();
    const [source, written] = [a.filled(64), b.pd.alloc(64, REMOTE)];
    a.qp.postWrite(1, source, 0, 64, written.remote, 0);
    a.qp.postSend(2, source, 0, 64);
    await a.sent();
    if (!bench.can.rnrRetry) {
      await Promise.all([a.connection.closed, b.connection.closed]);
      assert.deepEqual([a.qp.query().state, b.qp.query().state], ["error", "error"]);
      return;
    }
    assert.equal(a.sendCq.poll(new Completions()), 0);
    const sink = b.expect(3);
    await Promise.all([a.sent(), b.received()]);
    assertBytes(sink.bytes, source.bytes);
  },

  "a SEND gives up when its RNR retries run out": needing("manualConnect", async (bench) => {
    const [a] = bench.manualPair({}, { rnrRetry: 2, minRnrTimer: 1 });
    a.qp.postSend(1, null, 0, 0);
    assertFields(await a.sendResults(), [{ id: 1, status: "rnrRetryExceeded" }]);
  }),

  "a SEND gives up when nobody answers": needing("manualConnect", async (bench) => {
    const [a, b] = bench.manualPair({}, { timeout: 10, retryCount: 2 });
    b.qp.close();
    a.qp.postSend(1, null, 0, 0);
    assertFields(await a.sendResults(), [{ id: 1, status: "retryExceeded" }]);
  }),

  async "the error state flushes each receive once and in order, and later posts too"(bench) {
    const [a] = await bench.pair();
    for (const id of [1, 2, 3]) a.expect(id);
    a.qp.modify({ state: "error" });
    assertFields(await a.recvResults(3), flushed(1, 2, 3));
    a.expect(4);
    a.qp.postSend(5, null, 0, 0);
    assertFields(await a.recvResults(), flushed(4));
    const [last] = await a.sendResults();
    assertFields(last.error, { code: "ERR_RDMA_FLUSHED", qpNum: a.qp.qpNum });
    for (const cq of [a.sendCq, a.recvCq]) assert.equal(cq.poll(new Completions()), 0);
  },
};
