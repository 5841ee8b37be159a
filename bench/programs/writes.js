// 64 KiB WRITEs, 32 in flight, through the library: `promises`, or `raw` with a number of idle QPs beside the active one.
// The client prints the bytes a second. Both ends wait on the event loop, as an application would.
import { Completions, connect, listen, RemoteRegion, WcStatus } from "../../dist/index.js";

const [host, address, api, idleQps = 0] = process.argv.slice(2);
const URL = `roce://${host}:7471`;
const SIZE = 65_536;
const IN_FLIGHT = 32;
const WARM_UP_MS = 1000;
const MEASURED_MS = 1000;
const OPTIONS = { maxMessageSize: 2 ** 21, receiveDepth: 1 };

/** Both ends make QPs, and connect them pair by pair. */
async function connectQps(conn) {
  const cq = conn.device.createCq();
  const options = { sendCq: cq, recvCq: cq, maxSendWr: IN_FLIGHT, maxRecvWr: 1 };
  const qps = Array.from({ length: 1 + Number(idleQps) }, () => conn.pd.createQp(options));
  await conn.send(Buffer.from(JSON.stringify(qps.map((qp) => qp.endpoint))));
  const theirs = JSON.parse(Buffer.from((await conn.receive()).data));
  for (const [index, qp] of qps.entries()) qp.connect(theirs[index]);
  await conn.send(new Uint8Array(0));
  await conn.receive();
  return { cq, qp: qps[0] };
}

async function writeRaw({ cq, qp }, local, remote, end) {
  const completions = new Completions();
  let [started, finished] = [0, 0];
  do {
    for (; started - finished < IN_FLIGHT && performance.now() < end; started++)
      qp.postWrite(started, local, 0, SIZE, remote, 0);
    await cq.ready();
    finished += cq.poll(completions);
    for (let i = 0; i < completions.length; i++)
      if (completions.status(i) !== WcStatus.success) throw completions.toError(i);
  } while (finished < started || performance.now() < end);
  return finished;
}

async function writePromises(conn, local, remote, end) {
  let finished = 0;
  const lane = async () => {
    for (; performance.now() < end; finished++) await conn.write(local, remote);
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, lane));
  return finished;
}

if (address) {
  const conn = await connect(URL, { address, ...OPTIONS });
  const [local, remote] = [conn.pd.alloc(SIZE), RemoteRegion.fromBytes(conn.privateData)];
  const [write, through] = api === "raw" ? [writeRaw, await connectQps(conn)] : [writePromises, conn];
  local.bytes.fill(1);
  await write(through, local, remote, performance.now() + WARM_UP_MS);
  const start = performance.now();
  const messages = await write(through, local, remote, start + MEASURED_MS);
  console.log((messages * SIZE) / ((performance.now() - start) / 1000));
  await conn.close();
} else {
  const listener = await listen(URL, OPTIONS);
  const { value: request } = await listener[Symbol.asyncIterator]().next();
  const conn = await request.accept({ privateData: request.pd.alloc(SIZE, { remoteWrite: true }).remote.toBytes() });
  if (api === "raw") await connectQps(conn);
  await conn.closed;
  await Promise.all([conn.close(), listener.close()]);
}
