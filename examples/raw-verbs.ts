// Two QPs connected by hand, a WRITE that works, and one that is refused with its reason.
import { once } from "node:events";
import { Completions, openDevice, WcStatus } from "softverbs";

await using device = await openDevice();
using pd = device.allocPd();
using source = pd.alloc(4096);
using target = pd.alloc(4096, { remoteWrite: true });
using cq = device.createCq({ depth: 16 });
using writer = pd.createQp({ sendCq: cq, recvCq: cq });
using owner = pd.createQp({ sendCq: cq, recvCq: cq });
writer.connect(owner.endpoint);
owner.connect(writer.endpoint);

const wc = new Completions(1);

async function write(remoteOffset: number): Promise<void> {
  if (!writer.postWrite(1, source, 0, 4096, target.remote, remoteOffset)) throw new Error("the send queue is full");
  while (cq.poll(wc) === 0) await cq.ready();
  if (wc.status(0) !== WcStatus.success) throw wc.toError(0);
}

source.bytes.fill(7);
await write(0);
console.log(`The target's last byte is ${target.bytes.at(-1)}`);

const refusal = once(device, "event");
await write(8).catch((error: Error) => console.log(`The writer hears: ${error.message}`));
const [event] = await refusal;
console.log(`The owner hears: ${event.message}`);
