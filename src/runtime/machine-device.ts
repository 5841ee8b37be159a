// A device that stands for the whole machine: whichever of its addresses a program names, it reaches this device.
import { type Counters, createCounters } from "../base/counters.js";
import { isRdmaError, RdmaError } from "../base/errors.js";
import { secureRandom } from "../base/random.js";
import { AliasLink, type OnStranded } from "../link/alias-link.js";
import { localAddresses } from "../link/local-address.js";
import { LoopbackLink } from "../link/loopback-link.js";
import { UdpLink } from "../link/udp-link.js";
import type { RoceDevice } from "../providers/roce/device.js";
import { IpAddress } from "../wire/ip-address.js";
import { RealClock } from "./clock.js";
import { Driver } from "./driver.js";

/** Debian gives the last of these to the host's name. */
const LOOPBACK_ADDRESSES = ["127.0.0.1", "::1", "127.0.1.1"].map((address) => IpAddress.parse(address));
const LOOPBACK = { interfaceName: "lo", mtu: 65_536, receiveBufferSize: 4 * 2 ** 20, fastPaths: [] };

/** Programs hard-code a GID index from 0 to 3, since that is where a NIC has its first address. */
const MAIN_ADDRESS_COPIES = 4;

/** Far more than the congestion windows of all the addresses together. Memory is taken only as it is needed. */
const LOOPBACK_QUEUE_SIZE = 256 * 2 ** 20;

export interface MachineDeviceOptions {
  /** The main address, which alone has a socket. By default 127.0.0.1, which does without if it cannot have one. */
  readonly address?: string;
  /** Leaves the default address's port to others. */
  readonly private?: boolean;
  readonly socketBufferSize?: number;
}

export interface Gid {
  readonly address: IpAddress;
  readonly interfaceName: string;
}

export class MachineDevice {
  readonly gids: readonly Gid[];
  readonly hasSocket: boolean;
  /** Why the default address has no socket, though one was wanted. */
  readonly socketFailure: RdmaError | undefined;
  readonly #wayOut: AliasLink;
  readonly #driver: Driver;

  constructor(
    readonly options: MachineDeviceOptions,
    onStranded: OnStranded,
  ) {
    const address = options.address === undefined ? LOOPBACK_ADDRESSES[0] : IpAddress.parse(options.address);
    const counters = createCounters();
    const socket = openSocket(address, options, counters);
    const link = socket instanceof UdpLink ? socket : undefined;
    this.hasSocket = link !== undefined;
    this.socketFailure = isRdmaError(socket) ? socket : undefined;
    const { interfaceName, mtu, receiveBufferSize, fastPaths } = link?.info ?? LOOPBACK;
    this.gids = gidTable({ address, interfaceName });
    const addresses = this.gids.map((gid) => gid.address);
    const info = {
      addresses,
      interfaceName,
      mtu: options.address === undefined ? LOOPBACK.mtu : mtu,
      receiveBufferSize,
      fastPaths,
    };
    this.#wayOut = new AliasLink(info, link, onStranded);
    const loopback = new LoopbackLink(this.#wayOut, LOOPBACK_QUEUE_SIZE);
    this.#driver = new Driver(loopback, new RealClock(), secureRandom, counters);
  }

  get provider(): RoceDevice {
    return this.#driver.engine;
  }

  checkReaches(destination: IpAddress): void {
    const { addresses } = this.provider;
    const staysHere = destination.isUnspecified || addresses.some((own) => own.equals(destination));
    if (staysHere || destination.isMulticast || this.#wayOut.canLeave(addresses[0], destination)) return;
    const cure = `give --address with an IPv${destination.isIpv4 ? 4 : 6} address of this machine that leads there`;
    throw new RdmaError("ERR_RDMA_UNREACHABLE", `${destination} is out of the device's reach; ${cure}`);
  }

  turn(): void {
    this.#driver.turn();
  }

  close(): void {
    this.#driver.close();
  }
}

function openSocket(
  address: IpAddress,
  options: MachineDeviceOptions,
  counters: Counters,
): UdpLink | RdmaError | undefined {
  const isOptional = options.address === undefined;
  if (isOptional && options.private) return undefined;
  try {
    return new UdpLink({ address, counters, socketBufferSize: options.socketBufferSize });
  } catch (error) {
    if (isOptional && isRdmaError(error)) return error;
    throw error;
  }
}

function gidTable(main: Gid): Gid[] {
  const table = new Array<Gid>(MAIN_ADDRESS_COPIES).fill(main);
  const loopback = LOOPBACK_ADDRESSES.map((address) => ({ address, interfaceName: LOOPBACK.interfaceName }));
  for (const { address, interfaceName } of [...loopback, ...localAddresses()]) {
    // An address may have a label, such as eth0:1, which is no interface.
    const gid = { address, interfaceName: interfaceName.split(":")[0] };
    if (!table.some((other) => other.address.equals(address))) table.push(gid);
  }
  return table;
}
