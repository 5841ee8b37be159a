// Registers fd 3 from an offset on one device, and has another WRITE a file into it and READ it back, over UDP.
import { closeSync, readFileSync } from "node:fs";

const [library, source, offset] = process.argv.slice(2);
const { Completions, openDevice, WcStatus } = await import(library);

async function openEnd() {
  const device = await openDevice();
  const [pd, cq] = [device.allocPd(), device.createCq()];
  return { device, pd, cq, qp: pd.createQp({ sendCq: cq, recvCq: cq }) };
}

const [peer, owner] = [await openEnd(), await openEnd()];
peer.qp.connect(owner.qp.endpoint);
owner.qp.connect(peer.qp.endpoint);
owner.device.on("event", (event) => console.error(event.message));
const target = owner.pd.regDmaBufMr({ fd: 3, offset: Number(offset), access: { remoteRead: true, remoteWrite: true } });
closeSync(3);

const data = peer.pd.regMr(readFileSync(source));
const echo = peer.pd.alloc(data.length);
peer.qp.postWrite(1, data, 0, data.length, target.remote, 0);
peer.qp.postRead(2, echo, 0, echo.length, target.remote, 0);
const wc = new Completions(1);
for (let done = 0; done < 2; done++) {
  while (peer.cq.poll(wc) === 0) await peer.cq.ready();
  console.log(wc.status(0) === WcStatus.success ? "success" : wc.toError(0).code);
}
console.log(Buffer.compare(data.bytes, echo.bytes) === 0 ? "same" : "different");
await Promise.all([peer.device.close(), owner.device.close()]);
