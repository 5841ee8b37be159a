import { isDeepStrictEqual } from "node:util";
import { quote } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import type { Random } from "../base/random.js";
import { checkFaults, type FaultOptions } from "../link/fault-options.js";
import type { IpAddress } from "../wire/ip-address.js";
import type { Clock } from "./clock.js";
import type { Driver } from "./driver.js";
import type { Impairments, Lease } from "./lease.js";

/** They have been checked. */
export interface LinkOptions {
  readonly socketBufferSize?: number;
  readonly faults?: FaultOptions;
  readonly pcap?: string;
}

export interface StartedDevice {
  readonly driver: Driver;
  readonly impairments?: Impairments;
}

interface OpenDevice extends StartedDevice {
  readonly options: LinkOptions;
  leases: number;
}

export function isPlain(options: LinkOptions): boolean {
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

/**
 * The devices of one transport, in one process or one simulation. One address is one device, shared by all who open it.
 */
export abstract class Network {
  protected readonly devices = new Map<string | symbol, OpenDevice>();

  constructor(
    readonly clock: Clock,
    protected readonly random: Random,
  ) {}

  /** @param key Under a symbol, the device is shared with nobody. */
  open(address: IpAddress, options: LinkOptions, key: string | symbol = String(address)): Lease {
    const device = this.devices.get(key) ?? { ...this.start(address, options), options, leases: 0 };
    const { driver, impairments } = device;
    checkAgreement(address, device.options, options);
    this.devices.set(key, device);
    device.leases++;
    return {
      provider: driver.engine,
      clock: this.clock,
      impairments,
      runDevice: () => driver.poll(),
      runOtherDevices: () => this.runAllBut(driver),
      release: () => {
        if (--device.leases > 0) return;
        this.devices.delete(key);
        driver.close();
      },
    };
  }

  /** Opens a device that reaches only this machine. */
  abstract openAnywhere(options: LinkOptions): Lease;
  /** Opens a device from which `destination` can be reached. */
  abstract openToward(destination: IpAddress, options: LinkOptions): Lease;
  protected abstract start(address: IpAddress, options: LinkOptions): StartedDevice;

  protected runAllBut(driver: Driver): void {
    if (this.devices.size === 1) return;
    for (const other of this.devices.values()) if (other.driver !== driver) other.driver.poll();
  }
}

export type Networks = Readonly<Record<"roce" | "iwarp", Network>>;
