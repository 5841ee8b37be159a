import { readFile, writeFile } from "node:fs/promises";
import { isIPv4 } from "node:net";
import { type AccessRights, RemoteRegion } from "../../../src/index.js";
import type { Network } from "./lab.js";
import { scratchPath } from "./paths.js";
import { type PeerArguments, startPeer } from "./peer.js";
import type { Local, Region, Request, Side } from "./side.js";

// The values of verbs.h, written out so that a mistake in softverbs's own cannot hide.
const IBV_QPT = { rc: 2 };
const IBV_MTU = { 256: 1, 512: 2, 1024: 3, 2048: 4, 4096: 5 };
const IBV_ACCESS = { localWrite: 1, remoteWrite: 2, remoteRead: 4, remoteAtomic: 8 };
const IBV_WR = { write: 0, writeWithImm: 1, send: 2, sendWithImm: 3, read: 4, compareSwap: 5, fetchAdd: 6 };

/** 268 ms: soon enough to recover from loss, and long enough for an emulated guest. */
const ACK_TIMEOUT = 16;

interface LinuxRegion extends Region {
  readonly handle: string;
}

function accessFlags(rights: AccessRights): number {
  return Object.entries(IBV_ACCESS).reduce((flags, [name, flag]) => (rights[name] ? flags | flag : flags), 0);
}

function memory(local?: Local): PeerArguments {
  return local ? { mr: (local.region as LinuxRegion).handle, offset: local.offset, length: local.length } : {};
}

function describeRequest(request: Request): PeerArguments {
  return {
    opcode: IBV_WR[request.op],
    ...memory(request.local),
    ...("remote" in request && { address: request.remote.address, rkey: request.remote.rkey }),
    ...("immediate" in request && { immediate: request.immediate }),
    ...("compare" in request && { compare_add: request.compare, swap: request.swap }),
    ...("add" in request && { compare_add: request.add }),
  };
}

/** Stock libibverbs on the guest's rxe, until the test ends. */
export function openLinuxSide(network: Network): Side {
  const call = startPeer();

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

    async createQp() {
      const { handle: qp, qp_num } = await call("create_qp", { type: IBV_QPT.rc });
      return {
        qpNum: Number(qp_num),
        async connect(peer, options) {
          await call("connect_rc", {
            qp,
            gid: isIPv4(peer.address) ? `::ffff:${peer.address}` : peer.address,
            gid_index: network.gidIndex,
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
        post: async (request) => void (await call("post_send", { qp, ...describeRequest(request) })),
      };
    },

    async completion() {
      const reply = await call("poll_cq");
      const field = (name: string) => (name in reply ? Number(reply[name]) : undefined);
      const status = Number(reply.status);
      return { status, opcode: field("opcode"), byteLength: field("byte_len"), immediate: field("immediate") };
    },
  };
}
