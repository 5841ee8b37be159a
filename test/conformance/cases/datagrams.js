import assert from "node:assert/strict";
import { GRH_LENGTH, publishService, RDMA_UDP_QKEY, readGrh, resolveService } from "softverbs";
import { assertBytes, assertFields, assertPadded, needing, randomBytes } from "../checks.js";

const qkey = RDMA_UDP_QKEY;

function datagramCase(steps, ...alsoNeeds) {
  return needing(["datagrams", ...alsoNeeds], async (bench) => {
    const [a, b] = [bench.client, bench.server].map((device) => bench.end(device, { type: "ud" }));
    for (const { qp } of [a, b]) qp.activate({ qkey });
    const target = { ah: a.pd.createAh({ address: b.device.address }), qpNum: b.qp.qpNum, qkey };
    await steps({ a, b, target, bench });
  });
}

/** Sends a datagram, checks that it is the next to arrive, and gives its GRH. */
async function deliver(from, to, target, size = 100) {
  const [source, sink] = [from.filled(size), to.expect(1, GRH_LENGTH + size)];
  from.qp.postSendTo(2, source, 0, size, target);
  assertFields(await to.received(), [{ length: GRH_LENGTH + size, sourceQpNum: from.qp.qpNum }]);
  await from.sent();
  assertBytes(sink.bytes.subarray(GRH_LENGTH), source.bytes);
  return readGrh(sink.bytes);
}

export default {
  "a datagram of any size up to the MTU arrives behind its GRH": datagramCase(async ({ a, b, target }) => {
    for (const size of [0, 1, 255, a.device.queryPort().activeMtu]) {
      assert.deepEqual(await deliver(a, b, target, size), { source: a.device.address, destination: b.device.address });
    }
  }),

  "a datagram carries immediate data": datagramCase(async ({ a, b, target }) => {
    b.expect(1);
    a.qp.postSendToWithImm(2, null, 0, 0, target, 0xfedc_ba98);
    assertFields(await b.received(), [{ immediate: 0xfedc_ba98, length: GRH_LENGTH }]);
  }, "immediateData"),

  "a datagram with a wrong Q_Key is dropped": datagramCase(async ({ a, b, target }) => {
    b.expect(1);
    const source = a.filled(8);
    a.qp.postSendTo(2, source, 0, 8, { ...target, qkey: qkey + 1 });
    a.qp.postSendTo(3, source, 0, 4, target);
    assertFields(await b.received(), [{ length: GRH_LENGTH + 4 }]);
  }),

  "a datagram longer than the MTU is dropped, and the QP lives": datagramCase(async ({ a, b, target }) => {
    const source = a.filled(a.device.queryPort().activeMtu + 1);
    b.expect(1, 2 * source.length);
    a.qp.postSendTo(2, source, 0, source.length, target);
    a.qp.postSendTo(3, source, 0, 4, target);
    assertFields(await b.received(), [{ length: GRH_LENGTH + 4 }]);
  }),

  "a member of a multicast group gets what is sent to it": datagramCase(async ({ a, b }) => {
    // Other runs of the suite may share the interface.
    const group = `239.${randomBytes(3).join(".")}`;
    b.qp.attachMulticast(group);
    assert.equal((await deliver(a, b, { ah: a.pd.createAh({ address: group }), qkey })).destination, group);
    b.qp.detachMulticast(group);
  }, "multicast"),

  "a service is resolved to its QP and its private data": datagramCase(async ({ a, b, bench }) => {
    const privateData = randomBytes(100);
    const { url } = bench.own(await publishService(`rdma://${b.device.address}:0`, b.qp, { privateData }));
    const service = await resolveService(url, a.pd, { signal: bench.signal });
    assertFields(service, { qpNum: b.qp.qpNum, qkey });
    assertPadded(service.privateData, privateData);
    await deliver(a, b, service);
  }),

  "a port with no service is rejected": datagramCase(async ({ a, b, bench }) => {
    const published = await publishService(`rdma://${b.device.address}:0`, b.qp);
    published.close();
    await assert.rejects(resolveService(published.url, a.pd, { signal: bench.signal }), { code: "ERR_RDMA_REJECTED" });
  }),
};
