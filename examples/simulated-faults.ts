// Tests of your own code under faults. They use no socket, and take no real time to wait.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { type Connection, connect, type Listener, listen, RemoteRegion, Simulator } from "softverbs";

async function lendOnce(listener: Listener, memory: Uint8Array): Promise<Connection> {
  for await (const request of listener) {
    const region = request.pd.regMr(memory, { remoteWrite: true });
    return request.accept({ privateData: region.remote.toBytes() });
  }
  throw new Error("the listener closed");
}

async function connectToMemory(context: TestContext) {
  const simulator = new Simulator({ seed: 7 });
  const memory = new Uint8Array(1 << 16);
  await using listener = await listen("roce://10.0.0.1:7471", { simulator });
  const [conn, accepted] = await Promise.all([
    connect(listener.url, { simulator, address: "10.0.0.2" }),
    lendOnce(listener, memory),
  ]);
  context.after(() => Promise.all([conn.close(), accepted.close()]));
  return { conn, faults: conn.pd.device.faults, memory, remote: RemoteRegion.fromBytes(conn.privateData) };
}

test("a write outlives the loss of its third packet", async (context) => {
  const { conn, faults, memory, remote } = await connectToMemory(context);
  using rule = faults.add({ action: "drop", packet: "WRITE", nth: 3 });
  const data = new Uint8Array(memory.length).fill(42);
  await conn.write(data, remote);
  assert.equal(rule.hits, 1);
  assert.deepEqual(memory, data);
});

test("a write fails with status 12 if the port stays down", async (context) => {
  const { conn, faults, remote } = await connectToMemory(context);
  faults.portDown();
  await assert.rejects(conn.write(new Uint8Array(8), remote), { code: "ERR_RDMA_RETRY_EXCEEDED", status: 12 });
});
