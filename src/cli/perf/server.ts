import type { Connection, Listener } from "../../index.js";
import { Control } from "./control.js";
import { Driver } from "./driver.js";
import { createReport, type Report } from "./report.js";
import { Rig } from "./rig.js";
import { createTarget } from "./roles.js";

/** Serves the test that the first client proposes; with `mustVerify`, only a verified one. It closes the listener. */
export async function serveOne(listener: Listener, mustVerify: boolean): Promise<Report> {
  return Control.over(await acceptOne(listener), (control) => serve(control, mustVerify));
}

async function acceptOne(listener: Listener): Promise<Connection> {
  await using requests = listener;
  for await (const request of requests) return await request.accept();
  throw new Error("The listener was closed before a client came");
}

async function serve(control: Control, mustVerify: boolean): Promise<Report> {
  const { device, peerAddress } = control;
  const { terms, offer } = await control.receive("propose");
  if (mustVerify && !terms.verify) throw new Error("The server has --verify and the client does not; give it to both");
  const rig = new Rig(device, terms, "server");
  const target = createTarget(rig, rig.connect(offer, peerAddress));
  await control.send("accept", { offer: rig.offer });
  await control.receive("start");

  const stop = control.expect("stop");
  const driver = new Driver(rig.cq, target);
  await driver.run(() => stop.arrived, stop.failure);
  while (driver.poll());
  const { measurement, retransmits: clientRetransmits } = await stop.message;
  target.settle(measurement.warmUpMessages + measurement.messages);
  const retransmits = device.counters().retransmitted_pkts;
  await control.send("settled", { retransmits });
  return createReport(rig, measurement, {
    retransmits: retransmits + clientRetransmits,
    client: { address: peerAddress, pid: offer.pid },
    server: { address: device.address, pid: process.pid },
  });
}
