import { networkInterfaces } from "node:os";
import { RdmaError } from "../base/errors.js";
import { IpAddress } from "../wire/ip-address.js";

const LOOPBACK_HOST_BITS = 0xffffff;

export function localAddresses(): { address: IpAddress; interfaceName: string }[] {
  return Object.entries(networkInterfaces()).flatMap(([interfaceName, entries = []]) =>
    entries.map((entry) => ({ address: IpAddress.parse(entry.address), interfaceName })),
  );
}

/** Loopback answers to all of 127/8 but the two ends, which are broadcast addresses. */
function isIpv4LoopbackHost(address: IpAddress): boolean {
  const host = address.word3 & LOOPBACK_HOST_BITS;
  return address.isIpv4 && address.isLoopback && host !== 0 && host !== LOOPBACK_HOST_BITS;
}

/** The name of the running interface that has `address`. */
export function interfaceWith(address: IpAddress): string {
  const local = localAddresses().find(
    (each) => each.address.equals(address) || (isIpv4LoopbackHost(address) && isIpv4LoopbackHost(each.address)),
  );
  if (!local) throw addressNotLocal(address);
  return local.interfaceName;
}

export function addressNotLocal(address: IpAddress, cause?: unknown): RdmaError {
  const problem =
    address.isUnspecified || address.isMulticast
      ? "stands for many addresses, and a device has just one"
      : "is not an address of this machine";
  const choices = localAddresses().map((local) => `${local.address} (${local.interfaceName})`);
  const cure = choices.length > 0 ? `use one of ${choices.join(", ")}` : "no interface is up; try `ip link set lo up`";
  return new RdmaError("ERR_RDMA_ADDRESS_NOT_LOCAL", `${address} ${problem}; ${cure}`, { cause });
}
