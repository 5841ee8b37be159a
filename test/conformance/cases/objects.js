import assert from "node:assert/strict";
import { Completions, SendFlags } from "softverbs";
import { assertBytes, assertFields, needing } from "../checks.js";

const IN_USE = { code: "ERR_RDMA_IN_USE" };
const CLOSED = { code: "ERR_RDMA_CLOSED" };
const LIMIT = { code: "ERR_RDMA_LIMIT" };
const INVALID_STATE = { code: "ERR_RDMA_INVALID_STATE" };

export default {
  async "the port is active, and a GID holds the device's address"({ client }) {
    const { state, activeMtu, maxMtu } = client.queryPort();
    assert.equal(state, "active");
    assert.ok([256, 512, 1024, 2048, 4096].includes(activeMtu) && activeMtu <= maxMtu);
    assert.equal(client.queryGid().gid.length, 16);
    assert.equal(client.queryGid().address, client.address);
  },

  async "a QP gets at least the capacity that it asks for, up to the device's limits"(bench) {
    const { maxSge, maxInlineData } = bench.limits;
    const asked = { maxSendWr: 5, maxRecvWr: 7, maxSendSge: maxSge, maxRecvSge: maxSge, maxInlineData };
    const { capacity } = bench.end(bench.client, asked).qp;
    for (const name in asked) assert.ok(capacity[name] >= asked[name], `${name} is ${capacity[name]}`);
  },

  async "a CQ or QP past the device's limits is refused"(bench) {
    const { maxCqe, maxQpWr, maxSge } = bench.limits;
    assert.throws(() => bench.client.createCq({ depth: maxCqe + 1 }), LIMIT);
    assert.throws(() => bench.end(bench.client, { maxSendWr: maxQpWr + 1 }), LIMIT);
    assert.throws(() => bench.end(bench.client, { maxRecvSge: maxSge + 1 }), LIMIT);
  },

  async "a QP takes receives from init on, and sends only when connected"(bench) {
    const { qp } = bench.end(bench.client);
    assert.equal(qp.state, "reset");
    assert.throws(() => qp.postRecv(1, null, 0, 0), INVALID_STATE);
    qp.init();
    assert.equal(qp.state, "init");
    assert.ok(qp.postRecv(1, null, 0, 0));
    assert.throws(() => qp.postSend(2, null, 0, 0), INVALID_STATE);
  },

  "QPs are connected by hand, and report what they were given": needing("manualConnect", async (bench) => {
    const settings = { pathMtu: 512, timeout: 18, retryCount: 5, rnrRetry: 4, maxRdAtomic: 2, maxDestRdAtomic: 2 };
    const [a, b] = bench.manualPair({}, settings);
    assertFields(a.qp.query(), { ...settings, state: "rts", destQpNum: b.qp.qpNum });
    const [source, sink] = [a.filled(2000), b.expect(1, 2000)];
    a.qp.postSend(2, source, 0, 2000);
    await Promise.all([a.sent(), b.received()]);
    assertBytes(sink.bytes, source.bytes);
  }),

  "in sqd a QP raises sqDrained, and holds new requests until rts": needing("drain", async (bench) => {
    const [a, b] = await bench.pair();
    b.expect(1);
    a.qp.modify({ state: "sqd", notifyDrained: true });
    a.qp.postSend(2, null, 0, 0);
    assert.equal((await a.event("sqDrained")).qp, a.qp);
    assert.equal(b.recvCq.poll(new Completions()), 0);
    a.qp.modify({ state: "rts" });
    if (bench.has("restartNeedsPost")) a.qp.postWrite(3, null, 0, 0, b.pd.alloc(1).remote, 0);
    await Promise.all([a.sent(), b.received()]);
  }),

  async "a PD or CQ in use cannot be closed, and goes on working"(bench) {
    const [a, b] = await bench.pair();
    for (const object of [a.pd, a.sendCq, b.recvCq]) assert.throws(() => object.close(), IN_USE);
    b.expect(1);
    a.qp.postSend(2, a.filled(8), 0, 8);
    await Promise.all([a.sent(), b.received()]);
  },

  async "a PD can be closed once its regions and QPs are"(bench) {
    const { pd, qp, sendCq } = bench.end(bench.client);
    const region = pd.alloc(64);
    qp.close();
    sendCq.close();
    assert.throws(() => pd.close(), IN_USE);
    region.close();
    pd.close();
    assert.ok(pd.closed);
  },

  async "what is closed refuses work, and may be closed again"(bench) {
    const { pd, qp, sendCq } = bench.end(bench.client);
    for (const object of [qp, sendCq, pd, qp, sendCq, pd]) object.close();
    assert.throws(() => qp.postRecv(1, null, 0, 0), CLOSED);
    assert.throws(() => sendCq.poll(new Completions()), CLOSED);
    assert.throws(() => pd.alloc(1), CLOSED);
  },

  async "closing a device with requests in flight closes all that it made, and tells the peer"(bench) {
    const [a, b] = await bench.pair();
    const [source, sink] = [a.filled(1 << 18), b.pd.alloc(1 << 18, { remoteWrite: true })];
    for (let id = 0; id < 4; id++) a.qp.postWrite(id, source, 0, source.length, sink.remote, 0, SendFlags.none);
    const waiting = assert.rejects(a.recvCq.ready(), CLOSED);
    await bench.client.close();
    for (const object of [a.qp, a.sendCq, a.pd, source]) assert.ok(object.closed);
    await waiting;
    await b.connection.closed;
  },
};
