import assert from "node:assert/strict";
import { Completions, SendFlags, WcStatus } from "softverbs";
import { assertBytes, assertFields, needing, REMOTE } from "../checks.js";
import { settle } from "../end.js";

/** Two clients, whose peers draw on one SRQ. */
async function sharing(bench, srqOptions) {
  const pd = bench.server.allocPd();
  const srq = pd.createSrq(srqOptions);
  return { pd, srq, pairs: [await bench.pair({}, { pd, srq }), await bench.pair({}, { pd, srq })] };
}

export default {
  async "an id keeps all 64 bits"(bench) {
    const [a, b] = await bench.pair();
    const [wc, id] = [new Completions(), 0xfedc_ba98_7654_3211n];
    b.qp.postRecv(id, null, 0, 0);
    a.qp.postSend(id - 1n, null, 0, 0);
    await bench.until(() => b.recvCq.poll(wc) === 1);
    assert.equal(wc.bigId(0), id);
    await bench.until(() => a.sendCq.poll(wc) === 1);
    assert.equal(wc.bigId(0), id - 1n);
  },

  async "unsignalled requests leave no completion, and a signalled one frees their slots"(bench) {
    const [a, b] = await bench.pair({ maxSendWr: 8 });
    const [source, sink] = [a.filled(80), b.pd.alloc(80, REMOTE)];
    for (let id = 0; id < 80; id++) {
      const last = id % 4 === 3;
      assert.ok(a.qp.postWrite(id, source, id, 1, sink.remote, id, last ? SendFlags.signaled : SendFlags.none));
      if (last) assertFields(await a.sent(), [{ id }]);
    }
    await settle(a, b);
    assertBytes(sink.bytes, source.bytes);
  },

  async "signalAll signals every request"(bench) {
    const [a, b] = await bench.pair({ signalAll: true });
    b.expect(1);
    a.qp.postSend(2, null, 0, 0, SendFlags.none);
    assertFields(await a.sent(), [{ id: 2 }]);
  },

  async "a full receive queue refuses a post"(bench) {
    const { qp } = bench.end(bench.client, { maxRecvWr: 5 });
    qp.init();
    for (let id = 0; id < qp.capacity.maxRecvWr; id++) assert.ok(qp.postRecv(id, null, 0, 0));
    assert.equal(qp.postRecv(99, null, 0, 0), false);
  },

  async "a send queue that is kept full loses nothing"(bench) {
    const [a, b] = await bench.pair({ maxSendWr: 4 });
    const [source, sink] = [b.filled(100, REMOTE), a.landing(100)];
    const done = [];
    for (let id = 0; id < 100; id++) {
      while (!a.qp.postRead(id, sink, id, 1, source.remote, id)) done.push(...(await a.sent()));
    }
    done.push(...(await a.sent(100 - done.length)));
    assert.deepEqual(
      done.map(({ id }) => id),
      [...Array(100).keys()],
    );
    assertBytes(sink.bytes, source.bytes);
  },

  async "a loop that only polls makes progress"(bench) {
    const [a, b] = await bench.pair();
    const [source, sink, wc] = [b.filled(100_000, REMOTE), a.landing(100_000), new Completions()];
    a.qp.postRead(1, sink, 0, 100_000, source.remote, 0);
    for (const deadline = Date.now() + 10_000; a.sendCq.poll(wc) === 0; ) assert.ok(Date.now() < deadline);
    assert.equal(wc.status(0), WcStatus.success);
    assertBytes(sink.bytes, source.bytes);
  },

  async "ready wakes every waiter, and does not wait while there is something to poll"(bench) {
    const [a, b] = await bench.pair();
    b.expect(1);
    const waiters = [b.recvCq.ready(), b.recvCq.ready()];
    a.qp.postSend(2, null, 0, 0);
    await Promise.all(waiters);
    await b.recvCq.ready();
    assert.equal(b.recvCq.poll(new Completions()), 1);
  },

  async "ready gives up when its signal is aborted"({ client }) {
    const [controller, reason] = [new AbortController(), new Error("enough")];
    const waiting = client.createCq().ready({ signal: controller.signal });
    controller.abort(reason);
    await assert.rejects(waiting, reason);
  },

  async "solicitedOnly sleeps through a plain SEND, and wakes for a solicited one"(bench) {
    const [a, b] = await bench.pair();
    const [lent, sink] = [b.filled(1, REMOTE), a.landing(1)];
    for (const id of [1, 2]) b.expect(id);
    let woken = false;
    const waiting = b.recvCq.ready({ solicitedOnly: true }).then(() => {
      woken = true;
    });
    a.qp.postSend(3, null, 0, 0);
    // The answer to a READ shows that the SEND before it has arrived.
    a.qp.postRead(4, sink, 0, 1, lent.remote, 0);
    await a.sent(2);
    await new Promise(setImmediate);
    if (bench.has("allAreSolicited")) return waiting;
    assert.equal(woken, false);
    a.qp.postSend(5, null, 0, 0, SendFlags.solicited);
    await waiting;
    assert.equal(b.recvCq.poll(new Completions()), 2);
  },

  async "solicitedOnly wakes for a failure"(bench) {
    const [a] = await bench.pair();
    a.expect(1);
    const waiting = a.recvCq.ready({ solicitedOnly: true });
    a.qp.modify({ state: "error" });
    if (bench.has("failureIsNotSolicited")) await a.recvCq.ready();
    await waiting;
    assertFields(await a.recvResults(), [{ status: "flushed" }]);
  },

  async "a CQ that overflows raises cqError"(bench) {
    const [a, b] = await bench.pair({}, { depth: 4 });
    // A device may round the depth up.
    for (let id = 0; id < 32; id++) b.qp.postRecv(id, null, 0, 0);
    for (let id = 0; id < 32; id++) a.qp.postSend(id, null, 0, 0);
    assert.equal((await b.event("cqError")).cq, b.recvCq);
  },

  "a CQ that is resized keeps its completions": needing("resize", async (bench) => {
    const [a, b] = await bench.pair({}, { depth: 4 });
    b.expect(1);
    a.qp.postSend(2, null, 0, 0);
    await b.recvCq.ready();
    b.recvCq.resize(100);
    assert.ok(b.recvCq.depth >= 100);
    assertFields(await b.received(), [{ id: 1 }]);
  }),

  "QPs draw on an SRQ in turn, and complete on their own CQs": needing("sharedReceiveQueues", async (bench) => {
    const { pd, srq, pairs } = await sharing(bench);
    const sinks = [0, 1, 2, 3].map(() => pd.alloc(5000));
    for (const [id, sink] of sinks.entries()) assert.ok(srq.postRecv(id, sink, 0, 5000));
    for (const [id, sink] of sinks.entries()) {
      const [a, b] = pairs[id % 2];
      const source = a.filled(5000);
      a.qp.postSend(9, source, 0, 5000);
      assertFields(await b.received(), [{ id, qpNum: b.qp.qpNum, length: 5000 }]);
      assertBytes(sink.bytes, source.bytes);
    }
    assert.throws(() => srq.close(), { code: "ERR_RDMA_IN_USE" });
  }),

  "an SRQ's limit fires once, when fewer receives are left": needing("sharedReceiveQueues", async (bench) => {
    const { srq, pairs } = await sharing(bench, { maxWr: 8 });
    const [a, b] = pairs[0];
    for (let id = 0; id < 6; id++) srq.postRecv(id, null, 0, 0);
    srq.modify({ limit: 4 });
    const useUp = async (count) => {
      for (let id = 0; id < count; id++) a.qp.postSend(id, null, 0, 0);
      await b.received(count);
    };
    await useUp(2);
    assert.equal(srq.query().limit, 4);
    await useUp(1);
    assert.equal((await b.event("srqLimitReached")).srq, srq);
    await useUp(3);
    assert.equal(b.eventsSoFar("srqLimitReached").length, 1);
    assert.equal(srq.query().limit, 0);
  }),

  "a QP that fails leaves the SRQ's receives to the others": needing("sharedReceiveQueues", async (bench) => {
    const { srq, pairs } = await sharing(bench);
    const [[, failing], [a, b]] = pairs;
    srq.postRecv(1, null, 0, 0);
    failing.qp.modify({ state: "error" });
    a.qp.postSend(2, null, 0, 0);
    assertFields(await b.received(), [{ id: 1 }]);
    if (bench.has("noLastWqeEvent")) assert.deepEqual(failing.eventsSoFar("lastWqeReached"), []);
    else assert.equal((await failing.event("lastWqeReached")).qp, failing.qp);
  }),

  "an SRQ that is resized keeps its receives": needing(["sharedReceiveQueues", "resize"], async (bench) => {
    const { srq, pairs } = await sharing(bench, { maxWr: 2 });
    const [a, b] = pairs[0];
    srq.postRecv(1, null, 0, 0);
    srq.modify({ maxWr: 20 });
    for (let id = 2; id <= 20; id++) assert.ok(srq.postRecv(id, null, 0, 0));
    a.qp.postSend(2, null, 0, 0);
    assertFields(await b.received(), [{ id: 1 }]);
  }),
};
