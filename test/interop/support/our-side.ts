import { onTestFinished } from "vitest";
import {
  Completions,
  type DatagramTarget,
  type Device,
  type MemoryRegion,
  type MemoryWindow,
  openDevice,
  type ProtectionDomain,
  type QueuePair,
  readGrh,
  type SharedReceiveQueue,
  WcStatus,
} from "../../../src/index.js";
import type { Network } from "./lab.js";
import type { Local, Region, Request, Side, Srq } from "./side.js";

interface OurRegion extends Region {
  readonly mr: MemoryRegion;
}

interface OurSrq extends Srq {
  readonly queue: SharedReceiveQueue;
}

export interface OurSide extends Side {
  readonly device: Device;
  readonly pd: ProtectionDomain;
  /** The QPs that it has made, by number. */
  readonly qps: ReadonlyMap<number, QueuePair>;
}

function memory(local?: Local) {
  if (local === undefined) return [null, 0, 0] as const;
  return [(local.region as OurRegion).mr, local.offset, local.length] as const;
}

function post(qp: QueuePair, request: Request): boolean {
  const [mr, offset, length] = memory(request.local);
  switch (request.op) {
    case "send":
      if (request.to) return qp.postSendTo(0, mr, offset, length, request.to as DatagramTarget);
      return qp.postSend(0, mr, offset, length);
    case "sendWithImm":
      if (request.to)
        return qp.postSendToWithImm(0, mr, offset, length, request.to as DatagramTarget, request.immediate);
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
    case "sendWithInvalidate":
      return qp.postSendWithInvalidate(0, mr, offset, length, request.rkey);
    case "invalidate":
      return qp.postInvalidate(0, request.rkey);
    case "atomicWrite":
      return qp.postAtomicWrite(0, request.remote, 0, request.value);
  }
}

function checkPosted(posted: boolean): void {
  if (!posted) throw new Error("The queue is full");
}

/** softverbs on the lab's host side, until the test ends. */
export async function openOurSide(network: Network): Promise<OurSide> {
  const device = await openDevice({ address: network.ours });
  onTestFinished(() => device.close());
  const pd = device.allocPd();
  const cq = device.createCq();
  const wc = new Completions(1);
  const qps = new Map<number, QueuePair>();

  return {
    device,
    pd,
    qps,
    address: network.ours,

    async register(bytes, rights): Promise<OurRegion> {
      const mr = pd.alloc(bytes.length, rights);
      mr.bytes.set(bytes);
      return { mr, remote: mr.remote, contents: async () => Buffer.from(mr.bytes) };
    },

    async createQp({ type, srq } = {}) {
      const qp = pd.createQp({ type, srq: (srq as OurSrq)?.queue, sendCq: cq, recvCq: cq });
      qps.set(qp.qpNum, qp);
      return {
        qpNum: qp.qpNum,
        connect: async (peer, options) => qp.connect(peer, options),
        postRecv: async (local) => checkPosted(qp.postRecv(0, ...memory(local))),
        post: async (request) => checkPosted(post(qp, request)),
        activate: async (qkey) => qp.activate({ qkey }),
        async bind(window: MemoryWindow, local, rights) {
          checkPosted(qp.postBind(0, window, ...memory(local), rights));
          return window.remote;
        },
      };
    },

    async createSrq(): Promise<OurSrq> {
      const queue = pd.createSrq();
      return { queue, postRecv: async (local) => checkPosted(queue.postRecv(0, ...memory(local))) };
    },

    createWindow: async (type) => pd.allocMw(type),
    createAh: async (address) => pd.createAh({ address }),
    createAhToSender: async (inbox) => pd.createAh({ address: readGrh(await inbox.contents()).source }),

    async completion() {
      while (cq.poll(wc) === 0) await cq.ready();
      const status = wc.status(0);
      if (status !== WcStatus.success) return { status };
      return {
        status,
        opcode: wc.opcode(0),
        byteLength: wc.byteLength(0),
        qpNum: wc.qpNum(0),
        immediate: wc.immediate(0),
        invalidatedKey: wc.invalidatedKey(0),
        sourceQpNum: wc.sourceQpNum(0),
      };
    },
  };
}
