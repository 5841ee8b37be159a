import { isDeepStrictEqual } from "node:util";
import { quote } from "../base/arguments.js";
import { type Counters, createCounters } from "../base/counters.js";
import { isRdmaError, RdmaError } from "../base/errors.js";
import type { Random } from "../base/random.js";
import { checkFaults, FaultLink, type FaultOptions } from "../link/fault-link.js";
import type { Link } from "../link/link.js";
import { LoopbackLink } from "../link/loopback-link.js";
import { IpAddress } from "../wire/ip-address.js";
import { captureToFile } from "./capture-file.js";
import type { Clock } from "./clock.js";
import { Driver } from "./driver.js";
import type { Lease } from "./lease.js";

/** With 16 million loopback addresses, only something that holds the port on all of them fails so often. */
const FREE_ADDRESS_TRIES = 8;

/** They have been checked. */
export interface LinkOptions {
  readonly socketBufferSize?: number;
  readonly faults?: FaultOptions;
  readonly pcap?: string;
}

interface OpenDevice {
  readonly driver: Driver;
  readonly faults: FaultLink;
  readonly options: LinkOptions;
  leases: number;
}

function isPlain(options: LinkOptions): boolean {
  return Object.values(options).every((value) => value === undefined);
}

/** A later opening may leave an option out or repeat it, but cannot change it. */
function checkAgreement(address: IpAddress, first: LinkOptions, later: LinkOptions): void {
  const meaningOf = ({ faults = {}, ...rest }: LinkOptions): LinkOptions => ({
    ...rest,
    faults: { ...checkFaults(faults), seed: faults.seed },
  });
  for (const name of ["socketBufferSize", "faults", "pcap"] as const) {
    if (later[name] === undefined || isDeepStrictEqual(meaningOf(first)[name], meaningOf(later)[name])) continue;
    const state = first[name] === undefined ? `without ${name}` : `with ${name} ${quote(first[name])}`;
    const cure = `give ${name} when first opening it${name === "faults" ? ", or call device.faults.set" : ""}`;
    throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", `The device at ${address} is already open ${state}; ${cure}`);
  }
}

/** The devices of one process, or of one simulation. One address is one device, shared by all who open it. */
export abstract class Network {
  protected readonly devices = new Map<string, OpenDevice>();
  /** The loopback address that outgoing connections share. */
  #clientAddress: IpAddress | undefined;

  constructor(
    readonly clock: Clock,
    private readonly random: Random,
  ) {}

  open(address: IpAddress, options: LinkOptions): Lease {
    const key = String(address);
    const device = this.devices.get(key) ?? this.#start(address, options);
    checkAgreement(address, device.options, options);
    this.devices.set(key, device);
    device.leases++;
    return {
      provider: device.driver.engine,
      clock: this.clock,
      impairments: {
        link: device.faults,
        setPortState: (state) => {
          device.faults.down = state === "down";
          device.driver.engine.setPortState(state);
        },
      },
      runDevice: () => device.driver.turn(),
      runOtherDevices: () => this.runAllBut(device.driver),
      release: () => {
        if (--device.leases > 0) return;
        this.devices.delete(key);
        device.driver.close();
      },
    };
  }

  /** Opens a new device on a free loopback address, away from the 127.0.x.y that people choose by hand. */
  openAnywhere(options: LinkOptions): Lease {
    for (let tries = 1; ; tries++) {
      const host = 0x10001 + (this.random() % 0xfdfffe);
      const address = IpAddress.ipv4((127 << 24) | host);
      if (this.devices.has(String(address))) continue;
      try {
        return this.open(address, options);
      } catch (error) {
        if (!isRdmaError(error, "ERR_RDMA_ADDRESS_IN_USE") || tries >= FREE_ADDRESS_TRIES) throw error;
      }
    }
  }

  /** Opens a device from which `destination` can be reached. */
  openToward(destination: IpAddress, options: LinkOptions): Lease {
    const source = this.sourceFor(destination);
    // On this machine the port at the destination is the server's, so the client needs an address of its own.
    const onThisMachine = destination.isLoopback || source.equals(destination);
    if (!onThisMachine || !destination.isIpv4) return this.open(source, options);
    if (!isPlain(options)) return this.openAnywhere(options);
    if (this.#clientAddress !== undefined && this.devices.has(String(this.#clientAddress))) {
      return this.open(this.#clientAddress, options);
    }
    const lease = this.openAnywhere(options);
    [this.#clientAddress] = lease.provider.addresses;
    return lease;
  }

  /** The address that packets for `destination` would leave from. */
  protected abstract sourceFor(destination: IpAddress): IpAddress;
  protected abstract attach(address: IpAddress, options: LinkOptions, counters: Counters): Link;
  protected abstract runAllBut(driver: Driver): void;

  #start(address: IpAddress, options: LinkOptions): OpenDevice {
    const counters = createCounters();
    // The address is taken before the file is touched, so a device that cannot open destroys no capture.
    const wire = new LoopbackLink(this.attach(address, options, counters));
    const tapped = options.pcap === undefined ? wire : captureToFile(wire, options.pcap, this.clock.epoch);
    const faults = new FaultLink(tapped, this.random);
    faults.faults = options.faults ?? {};
    return { driver: new Driver(faults, this.clock, this.random, counters), faults, options, leases: 0 };
  }
}
