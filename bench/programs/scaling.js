// `qps` prints the resident bytes of an idle QP. `mrs` prints the milliseconds for each tenth of a million registrations.
import { Completions, openDevice } from "../../dist/index.js";

const device = await openDevice();
const pd = device.allocPd();

function residentBytes() {
  globalThis.gc();
  return process.memoryUsage.rss();
}

/** Each is connected to itself, and has had both queues full once. */
function bytesForEachQp() {
  const [count, depth] = [20_000, 16];
  const cq = device.createCq();
  const completions = new Completions();
  const use = () => {
    const qp = pd.createQp({ sendCq: cq, recvCq: cq, maxSendWr: depth, maxRecvWr: depth });
    qp.connect(qp.endpoint);
    for (let id = 0; id < depth; id++) qp.postRecv(id, null, 0, 0) && qp.postSend(id, null, 0, 0);
    for (let left = 2 * depth; left > 0; ) left -= cq.poll(completions);
    return qp;
  };
  use();
  const before = residentBytes();
  const qps = Array.from({ length: count }, use);
  return (residentBytes() - before) / qps.length;
}

function millisecondsForEachTenth() {
  const bytes = new Uint8Array(4096);
  return Array.from({ length: 10 }, () => {
    const start = performance.now();
    for (let i = 0; i < 100_000; i++) pd.regMr(bytes);
    return performance.now() - start;
  });
}

console.log(JSON.stringify(process.argv[2] === "qps" ? bytesForEachQp() : millisecondsForEachTenth()));
await device.close();
