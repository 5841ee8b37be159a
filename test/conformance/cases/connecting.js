import assert from "node:assert/strict";
import { connect, connectQp, listen } from "softverbs";
import { assertBytes, assertFields, assertPadded, randomBytes } from "../checks.js";

const REJECTED = { code: "ERR_RDMA_REJECTED" };

function dial(bench, url, options) {
  return connect(url, { device: bench.client, signal: bench.signal, ...options });
}

export default {
  async "private data goes both ways, and each end knows the other's address"(bench) {
    const [question, answer] = [randomBytes(56), randomBytes(196)];
    const { listener, url, nextRequest } = await bench.listen();
    const dialling = dial(bench, url, { privateData: question });
    const request = await nextRequest();
    assertPadded(request.privateData, question);
    const server = bench.own(await request.accept({ privateData: answer }));
    const client = bench.own(await dialling);
    assertPadded(client.privateData, answer);
    assertFields(client, { remoteAddress: listener.address, remotePort: listener.port });
    assertFields(server, { remoteAddress: client.localAddress, remotePort: client.localPort });
  },

  async "raw QPs exchange private data, and use receives posted before they connected"(bench) {
    const [a, b] = [bench.end(bench.client), bench.end(bench.server)];
    const [question, answer] = [randomBytes(5), randomBytes(7)];
    b.qp.init();
    const [source, sink] = [a.filled(64), b.expect(1)];
    await bench.join(a, b, { privateData: question }, { privateData: answer });
    assertPadded(a.connection.privateData, answer);
    assertPadded(b.connection.privateData, question);
    assert.deepEqual([a.qp.state, b.qp.state], ["rts", "rts"]);
    a.qp.postSend(2, source, 0, 64);
    await b.received();
    assertBytes(sink.bytes, source.bytes);
  },

  async "private data that is too long is refused at once"(bench) {
    const { url } = await bench.listen();
    await assert.rejects(dial(bench, url, { privateData: randomBytes(513) }), { code: "ERR_RDMA_LIMIT" });
  },

  async "a rejection carries private data, and the listener goes on"(bench) {
    const { url, nextRequest } = await bench.listen();
    const why = randomBytes(148);
    const dialling = dial(bench, url).catch((error) => error);
    (await nextRequest()).reject(why);
    assertFields(await dialling, REJECTED);
    assertPadded((await dialling).privateData, why);
    const second = await Promise.all([dial(bench, url), nextRequest().then((request) => request.accept())]);
    for (const connection of second) bench.own(connection);
  },

  async "a port where nobody listens rejects"(bench) {
    const { listener, url } = await bench.listen();
    await listener.close();
    await assert.rejects(dial(bench, url), REJECTED);
    const { qp } = bench.end(bench.client);
    qp.init();
    await assert.rejects(connectQp(url, qp, { signal: bench.signal }), REJECTED);
  },

  async "closing a listener rejects the requests that it has not answered"(bench) {
    const { listener, url, nextRequest } = await bench.listen();
    const refusal = assert.rejects(dial(bench, url), REJECTED);
    await nextRequest();
    await listener.close();
    await refusal;
  },

  async "a connect can be aborted while it waits for the answer"(bench) {
    const { url, nextRequest } = await bench.listen();
    const [controller, reason] = [new AbortController(), new Error("enough")];
    const refusal = assert.rejects(dial(bench, url, { signal: controller.signal }), reason);
    const request = await nextRequest();
    if (bench.has("abortBlocks")) request.reject();
    controller.abort(reason);
    await refusal;
  },

  async "a port has one listener at a time"(bench) {
    const { listener, url } = await bench.listen();
    const options = { device: bench.server };
    await assert.rejects(listen(url, options), { code: "ERR_RDMA_ADDRESS_IN_USE" });
    await listener.close();
    await (await listen(url, options)).close();
  },

  ...Object.fromEntries(
    Object.entries({ "the client": [0], "the server": [1], "both ends at once": [0, 1] }).map(([who, leavers]) => [
      `a disconnect by ${who} is orderly, and flushes both QPs`,
      async (bench) => {
        const ends = await bench.pair();
        for (const end of ends) end.expect(1);
        await Promise.all(leavers.map((index) => ends[index].connection.close()));
        for (const end of ends) {
          assert.equal(await end.connection.closed, undefined);
          assertFields(await end.recvResults(), [{ id: 1, status: "flushed" }]);
        }
      },
    ]),
  ),
};
