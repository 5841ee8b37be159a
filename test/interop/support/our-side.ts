import { onTestFinished } from "vitest";
import {
  Completions,
  type Device,
  type MemoryRegion,
  openDevice,
  type QueuePair,
  WcStatus,
} from "../../../src/index.js";
import type { Network } from "./lab.js";
import type { Local, Region, Request, Side } from "./side.js";

interface OurRegion extends Region {
  readonly mr: MemoryRegion;
}

function memory(local?: Local) {
  if (local === undefined) return [null, 0, 0] as const;
  return [(local.region as OurRegion).mr, local.offset, local.length] as const;
}

function post(qp: QueuePair, request: Request): boolean {
  const [mr, offset, length] = memory(request.local);
  switch (request.op) {
    case "send":
      return qp.postSend(0, mr, offset, length);
    case "sendWithImm":
      return qp.postSendWithImm(0, mr, offset, length, request.immediate);
    case "write":
      return qp.postWrite(0, mr, offset, length, request.remote, 0);
    case "writeWithImm":
      return qp.postWriteWithImm(0, mr, offset, length, request.remote, 0, request.immediate);
    case "read":
      return qp.postRead(0, mr, offset, length, request.remote, 0);
    case "compareSwap":
      return qp.postCompareSwap(0, mr, offset, request.remote, 0, request.compare, request.swap);
    case "fetchAdd":
      return qp.postFetchAdd(0, mr, offset, request.remote, 0, request.add);
  }
}

function checkPosted(posted: boolean): void {
  if (!posted) throw new Error("The queue is full");
}

/** softverbs on the lab's host side, until the test ends. */
export async function openOurSide(network: Network): Promise<Side & { readonly device: Device }> {
  const device = await openDevice({ address: network.ours });
  onTestFinished(() => device.close());
  const pd = device.allocPd();
  const cq = device.createCq();
  const wc = new Completions(1);

  return {
    device,
    address: network.ours,

    async register(bytes, rights): Promise<OurRegion> {
      const mr = pd.alloc(bytes.length, rights);
      mr.bytes.set(bytes);
      return { mr, remote: mr.remote, contents: async () => Buffer.from(mr.bytes) };
    },

    async createQp() {
      const qp = pd.createQp({ sendCq: cq, recvCq: cq });
      return {
        qpNum: qp.qpNum,
        connect: async (peer, options) => qp.connect(peer, options),
        postRecv: async (local) => checkPosted(qp.postRecv(0, ...memory(local))),
        post: async (request) => checkPosted(post(qp, request)),
      };
    },

    async completion() {
      while (cq.poll(wc) === 0) await cq.ready();
      const status = wc.status(0);
      if (status !== WcStatus.success) return { status };
      return { status, opcode: wc.opcode(0), byteLength: wc.byteLength(0), immediate: wc.immediate(0) };
    },
  };
}
