import { readFile, writeFile } from "node:fs/promises";
import { isIPv4 } from "node:net";
import { type AccessRights, RemoteRegion } from "../../../src/index.js";
import type { Network } from "./lab.js";
import { scratchPath } from "./paths.js";
import { type PeerArguments, startPeer } from "./peer.js";
import type { Local, Region, Request, Side, Srq } from "./side.js";

// The values of verbs.h, written out so that a mistake in softverbs's own cannot hide.
const IBV_QPT = { rc: 2, uc: 3, ud: 4 };
const IBV_MTU = { 256: 1, 512: 2, 1024: 3, 2048: 4, 4096: 5 };
const IBV_ACCESS = { localWrite: 1, remoteWrite: 2, remoteRead: 4, remoteAtomic: 8, windowBind: 16 };
const IBV_WR = {
  write: 0,
  writeWithImm: 1,
  send: 2,
  sendWithImm: 3,
  read: 4,
  compareSwap: 5,
  fetchAdd: 6,
  invalidate: 7,
  sendWithInvalidate: 9,
};
const IBV_QP_EX_WITH_ATOMIC_WRITE = 1 << 12;

/** 268 ms: soon enough to recover from loss, and long enough for an emulated guest. */
const ACK_TIMEOUT = 16;

interface LinuxRegion extends Region {
  readonly handle: string;
}

interface LinuxSrq extends Srq {
  readonly handle: string;
}

function accessFlags(rights: AccessRights): number {
  return Object.entries(IBV_ACCESS).reduce((flags, [name, flag]) => (rights[name] ? flags | flag : flags), 0);
}

function memory(local?: Local): PeerArguments {
  return local ? { mr: (local.region as LinuxRegion).handle, offset: local.offset, length: local.length } : {};
}

/** The peer's command for a request, and its arguments. */
function describeRequest(request: Request): [string, PeerArguments] {
  const remote = "remote" in request && { address: request.remote.address, rkey: request.remote.rkey };
  if (request.op === "atomicWrite") return ["atomic_write", { ...remote, value: request.value }];
  const to = "to" in request && request.to;
  return [
    "post_send",
    {
      opcode: IBV_WR[request.op],
      ...memory(request.local),
      ...remote,
      ...(to && { ah: to.ah as string, dest_qp_num: to.qpNum, qkey: to.qkey }),
      ...("rkey" in request && { rkey: request.rkey }),
      ...("immediate" in request && { immediate: request.immediate }),
      ...("compare" in request && { compare_add: request.compare, swap: request.swap }),
      ...("add" in request && { compare_add: request.add }),
    },
  ];
}

/** Stock libibverbs on the guest's rxe, until the test ends. */
export function openLinuxSide(network: Network): Side {
  const call = startPeer();
  const create = async (command: string, args?: PeerArguments) => (await call(command, args)).handle;
  const route = (address: string) => ({
    gid: isIPv4(address) ? `::ffff:${address}` : address,
    gid_index: network.gidIndex,
  });

  return {
    address: network.linux,

    async register(bytes, rights): Promise<LinuxRegion> {
      const path = scratchPath("bin");
      const { length } = bytes;
      await writeFile(path, bytes);
      const access = accessFlags({ localWrite: true, ...rights });
      const { handle, address, rkey } = await call("reg_mr", { path, length, access });
      return {
        handle,
        remote: new RemoteRegion({ address: BigInt(address), length, rkey: Number(rkey) }),
        contents: () => call("save_mr", { mr: handle, path }).then(() => readFile(path)),
      };
    },

    async createQp({ type = "rc", srq } = {}) {
      const { handle: qp, qp_num } = await call("create_qp", {
        type: IBV_QPT[type],
        srq: (srq as LinuxSrq)?.handle,
        send_ops: type === "rc" ? IBV_QP_EX_WITH_ATOMIC_WRITE : 0,
      });
      return {
        qpNum: Number(qp_num),
        async connect(peer, options) {
          await call("connect", {
            qp,
            ...route(peer.address),
            access: accessFlags({ remoteRead: true, remoteWrite: true, remoteAtomic: true }),
            dest_qp_num: peer.qpNum,
            rq_psn: peer.psn,
            sq_psn: options.sqPsn,
            path_mtu: IBV_MTU[options.pathMtu],
            timeout: ACK_TIMEOUT,
            rnr_retry: options.rnrRetry,
            min_rnr_timer: options.minRnrTimer,
          });
        },
        postRecv: async (local) => void (await call("post_recv", { qp, ...memory(local) })),
        async post(request) {
          const [command, args] = describeRequest(request);
          await call(command, { qp, ...args });
        },
        activate: async (qkey) => void (await call("activate_ud", { qp, qkey })),
        async bind(mw: string, local, rights) {
          const { address, rkey } = await call("bind_mw", { qp, mw, ...memory(local), access: accessFlags(rights) });
          return new RemoteRegion({ address: BigInt(address), length: local.length, rkey: Number(rkey) });
        },
      };
    },

    async createSrq(): Promise<LinuxSrq> {
      const handle = await create("create_srq");
      return { handle, postRecv: async (local) => void (await call("post_recv", { srq: handle, ...memory(local) })) };
    },

    createWindow: (type) => create("alloc_mw", { type }),
    createAh: (address) => create("create_ah", route(address)),
    createAhToSender: (inbox) => create("create_ah_from_wc", { mr: (inbox as LinuxRegion).handle }),

    async completion() {
      const reply = await call("poll_cq");
      const field = (name: string) => (name in reply ? Number(reply[name]) : undefined);
      const status = Number(reply.status);
      return {
        status,
        opcode: field("opcode"),
        byteLength: field("byte_len"),
        qpNum: field("qp_num"),
        immediate: field("immediate"),
        invalidatedKey: field("invalidated_rkey"),
        sourceQpNum: field("src_qp"),
      };
    },
  };
}
