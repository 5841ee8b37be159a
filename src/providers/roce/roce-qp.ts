import type { CounterName } from "../../base/counters.js";
import { RdmaError } from "../../base/errors.js";
import type { ProviderQpOptions } from "../../core/provider.js";
import type { PathMtu, QpChange, Route } from "../../core/qp-attributes.js";
import type { Resource } from "../../core/resource.js";
import { SoftQp } from "../../core/soft-qp.js";
import type { IpAddress } from "../../wire/ip-address.js";
import type { Packet } from "../../wire/packet.js";
import type { PacketBatch } from "../../wire/packet-batch.js";
import type { RoceDevice } from "./device.js";

/** Where a connected QP's packets go, and how large they are. */
export interface Path extends Route {
  readonly destQpNum: number;
  readonly mtu: PathMtu;
}

export function checkRoute({ source, destination }: Route): void {
  const refuse = (why: string): RdmaError =>
    new RdmaError("ERR_RDMA_INVALID_ARGUMENT", `A device at ${source} cannot reach ${destination}: ${why}`);
  if (destination.isUnspecified) throw refuse("RoCE finds a peer by its GID, which is its IP address, not by a LID");
  if (source.isIpv4 !== destination.isIpv4) throw refuse("use IPv4 at both ends, or IPv6 at both");
}

/** A QP whose packets are RoCEv2's. */
export abstract class RoceQp extends SoftQp {
  constructor(
    readonly device: RoceDevice,
    pd: Resource,
    options: ProviderQpOptions,
  ) {
    super(device, pd, options);
  }

  /** Takes packet `index` of `batch`, decoded as `packet`. If it drops it unseen, it names the counter to raise. */
  abstract receive(packet: Packet, batch: PacketBatch, index: number): CounterName | undefined;

  protected checkChange({ route, pathMtu }: QpChange): void {
    if (route !== undefined) checkRoute(route);
    if (route?.destination.isMulticast) {
      throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", `A QP cannot connect to the group ${route.destination}`);
    }
    const { activeMtu, interfaceName } = this.device.queryPort();
    if (pathMtu === undefined || pathMtu <= activeMtu) return;
    const message = `pathMtu ${pathMtu} does not fit interface ${interfaceName}; use ${activeMtu}, or raise its MTU`;
    throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", message);
  }
}

export function comesAlong(path: Path, source: IpAddress, destination: IpAddress): boolean {
  return source.equals(path.destination) && destination.equals(path.source);
}
