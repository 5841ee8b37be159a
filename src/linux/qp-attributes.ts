// Between our QP attributes and the kernel's, with their mask.
import { checkInteger } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import { PATH_MTUS, type PathMtu, QP_STATES, type QpChange, type QpState, type Route } from "../core/qp-attributes.js";
import { IpAddress } from "../wire/ip-address.js";
import { type Initializer, type ValueOf, viewOf } from "./struct.js";
import type { ModifyQp, QpDest } from "./uapi/verbs.js";

/** `enum ibv_qp_attr_mask`. */
const Mask = {
  state: 1 << 0,
  currentState: 1 << 1,
  notifyDrained: 1 << 2,
  route: 1 << 7,
  pathMtu: 1 << 8,
  /** It means nothing without an alternate path, and programs set it out of habit. */
  migrationState: 1 << 18,
} as const;

/** The attributes that are plain numbers on both sides: our name, the kernel's, and the mask bit. */
const NUMBERS = [
  ["access", "qp_access_flags", 1 << 3],
  ["pkeyIndex", "pkey_index", 1 << 4],
  ["port", "port_num", 1 << 5],
  ["qkey", "qkey", 1 << 6],
  ["timeout", "timeout", 1 << 9],
  ["retryCount", "retry_cnt", 1 << 10],
  ["rnrRetry", "rnr_retry", 1 << 11],
  ["rqPsn", "rq_psn", 1 << 12],
  ["maxRdAtomic", "max_rd_atomic", 1 << 13],
  ["minRnrTimer", "min_rnr_timer", 1 << 15],
  ["sqPsn", "sq_psn", 1 << 16],
  ["maxDestRdAtomic", "max_dest_rd_atomic", 1 << 17],
  ["destQpNum", "dest_qp_num", 1 << 20],
] as const;

const KNOWN_BITS = [...Object.values(Mask), ...NUMBERS.map(([, , bit]) => bit)].reduce((all, bit) => all | bit, 0);
const HOP_LIMIT = 64;

type Destination = Pick<ValueOf<typeof QpDest>, "dgid" | "sgid_index" | "is_global" | "port_num">;

/** `enum ibv_mtu`. */
export function mtuCode(mtu: PathMtu): number {
  return PATH_MTUS.indexOf(mtu) + 1;
}

export function routeFromKernel(destination: Destination, gids: readonly IpAddress[]): Route {
  if (!destination.is_global) {
    const message =
      "RoCE has no LIDs: set is_global and give the peer's GID. Stock programs take a GID index for that, such as " +
      "-g 0 for ibv_rc_pingpong and -x 0 for perftest";
    throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", message);
  }
  checkInteger("The address's port_num", destination.port_num, 1, 1);
  const source = gids[checkInteger("sgid_index", destination.sgid_index, 0, gids.length - 1)];
  return { source, destination: IpAddress.read(viewOf(destination.dgid), 0) };
}

export function routeToKernel(
  { source, destination }: Route,
  gids: readonly IpAddress[],
): Destination & { hop_limit: number } {
  const index = gids.findIndex((gid) => gid.equals(source));
  return { dgid: destination.toGid(), sgid_index: index, hop_limit: HOP_LIMIT, is_global: 1, port_num: 1 };
}

export function changeFromKernel(command: ValueOf<typeof ModifyQp>, gids: readonly IpAddress[]): QpChange {
  const mask = command.attr_mask;
  if (mask & ~KNOWN_BITS) {
    const message = `attr_mask 0x${(mask & ~KNOWN_BITS).toString(16)} asks for an alternate path, a resize or a rate limit`;
    throw new RdmaError("ERR_RDMA_NOT_SUPPORTED", `${message}, which this device does not have`);
  }
  const stateOf = (code: number): QpState => QP_STATES[checkInteger("qp_state", code, 0, QP_STATES.length - 1)];
  const change: QpChange = {};
  for (const [ours, theirs, bit] of NUMBERS) if (mask & bit) change[ours] = command[theirs];
  if (mask & Mask.state) change.state = stateOf(command.qp_state);
  if (mask & Mask.currentState) change.currentState = stateOf(command.cur_qp_state);
  if (mask & Mask.notifyDrained) change.notifyDrained = command.en_sqd_async_notify !== 0;
  if (mask & Mask.route) change.route = routeFromKernel(command.dest, gids);
  if (mask & Mask.pathMtu)
    change.pathMtu = PATH_MTUS[checkInteger("path_mtu", command.path_mtu, 1, PATH_MTUS.length) - 1];
  return change;
}

export interface KernelAttributes {
  readonly mask: number;
  /** Members that all the kernel's QP structs have. */
  readonly members: Partial<Record<(typeof NUMBERS)[number][1] | "qp_state" | "path_mtu", number>>;
  readonly destination: Initializer<ValueOf<typeof QpDest>>;
}

export function changeToKernel(change: QpChange, gids: readonly IpAddress[]): KernelAttributes {
  const { state, pathMtu, route } = change;
  const members: KernelAttributes["members"] = {
    qp_state: state && QP_STATES.indexOf(state),
    path_mtu: pathMtu && mtuCode(pathMtu),
  };
  let mask = (state ? Mask.state : 0) | (pathMtu ? Mask.pathMtu : 0) | (route ? Mask.route : 0);
  for (const [ours, theirs, bit] of NUMBERS) {
    members[theirs] = change[ours];
    if (change[ours] !== undefined) mask |= bit;
  }
  return { mask, members, destination: route ? routeToKernel(route, gids) : {} };
}
