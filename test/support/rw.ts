import {
  connectQp,
  listen,
  openDevice,
  type ProtectionDomain,
  RwQueue,
  rwCapacity,
  ScatterList,
  Simulator,
} from "../../src/index.js";
import { drainCq } from "./simulation.js";

export const TRANSPORTS = ["roce", "iwarp"] as const;

async function openSide(simulator: Simulator, transport, address: string, sizing, qpOptions) {
  const device = await openDevice({ simulator, transport, address });
  const pd = device.allocPd();
  const capacity = { ...rwCapacity(device, sizing), ...qpOptions };
  const cq = device.createCq({ depth: capacity.maxSendWr + 128 });
  const qp = pd.createQp({ sendCq: cq, recvCq: cq, ...capacity });
  qp.init();
  return { device, pd, qp, cq, rw: new RwQueue(qp, sizing), drain: () => drainCq(cq) };
}

/** Two simulated devices whose QPs are connected, each with an RwQueue. `far` is memory at `b` that `a` may use. */
export async function rwPair(transport, sizing = { contexts: 4 }, { seed = 1, qp = {} } = {}) {
  const simulator = new Simulator({ seed, mtu: 1500 });
  const a = await openSide(simulator, transport, "10.0.0.1", sizing, qp);
  const b = await openSide(simulator, transport, "10.0.0.2", sizing, qp);
  const listener = await listen("rdma://10.0.0.2:1", { pd: b.pd });
  const requests = listener[Symbol.asyncIterator]();
  await Promise.all([connectQp(listener.url, a.qp), requests.next().then(({ value }) => value?.acceptQp(b.qp))]);
  return {
    simulator,
    a,
    b,
    far: b.pd.alloc(1 << 18, { remoteRead: true, remoteWrite: true }),
    settle: () => simulator.advance(100),
    async [Symbol.asyncDispose]() {
      await Promise.all([a.device.close(), b.device.close()]);
    },
  };
}

/** Pieces of the given lengths, with a gap after each, in one region. */
export function scattered(pd: ProtectionDomain, lengths: number[], gap = 3, rights = {}) {
  const region = pd.alloc(
    lengths.reduce((sum, length) => sum + length + gap, 0),
    rights,
  );
  const list = new ScatterList();
  for (const length of lengths) list.add(region, list.length + list.pieces.length * gap, length);
  return { region, list };
}

export function gather({ pieces }: ScatterList): Buffer {
  return Buffer.concat(pieces.map(({ region, offset, length }) => region.bytes.subarray(offset, offset + length)));
}

export function scatter({ pieces }: ScatterList, bytes: Uint8Array): void {
  let at = 0;
  for (const { region, offset, length } of pieces) {
    region.bytes.set(bytes.subarray(at, at + length), offset);
    at += length;
  }
}
