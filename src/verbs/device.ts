import { EventEmitter } from "node:events";
import { resolve } from "node:path";
import { checkInteger, checkOptionNames, invalidArgument, quote } from "../base/arguments.js";
import type { Counters } from "../base/counters.js";
import { RdmaError } from "../base/errors.js";
import type { AsyncEvent, AsyncEventType } from "../core/events.js";
import { explain } from "../core/explain.js";
import type { DeviceAttributes, PortAttributes, Provider, Transport } from "../core/provider.js";
import { Context } from "../core/resource.js";
import { checkFaults, type FaultOptions } from "../link/fault-options.js";
import type { Clock } from "../runtime/clock.js";
import { hostNetworks } from "../runtime/host-network.js";
import type { Lease } from "../runtime/lease.js";
import type { LinkOptions, Network } from "../runtime/network.js";
import { Simulator } from "../runtime/simulator.js";
import { openSystemDevice } from "../runtime/system-devices.js";
import { IpAddress } from "../wire/ip-address.js";
import { wrapperOf } from "./closeable.js";
import { CompletionQueue } from "./completion-queue.js";
import { DeviceFaults } from "./faults.js";
import { ProtectionDomain } from "./protection-domain.js";
import { QueuePair } from "./queue-pair.js";
import { SharedReceiveQueue } from "./shared-receive-queue.js";

/** A later opening of the same address may leave an option out or repeat it; one that differs is refused. */
export interface DeviceOptions {
  /** One of the machine's own RDMA devices, such as "mlx5_0", in place of ours. See `listDevices`. */
  readonly device?: string;
  /** "roce" by default. A system device has its own, and refuses another. */
  readonly transport?: Transport;
  /** One of this machine's IP addresses. By default one in 127.0.0.0/8, which reaches only this machine. On iWARP, 0.0.0.0 or :: stands for all. */
  readonly address?: string;
  /** The bytes to ask for in each socket buffer. By default 4 MiB; `net.core.rmem_max` caps it. */
  readonly socketBufferSize?: number;
  /** Random faults to begin with. `device.faults` changes them, and adds others. */
  readonly faults?: FaultOptions;
  /** The path of a pcap file to replace with what is on the wire: packets sent after their faults, received before. */
  readonly pcap?: string;
  /** Open the device in this simulated network, at any address, instead of on a socket. */
  readonly simulator?: Simulator;
}

const SOFTWARE_OPTION_NAMES = ["socketBufferSize", "faults", "pcap", "simulator"] as const;

/**
 * All but `device`.
 * @internal
 */
export const DEVICE_OPTION_NAMES = ["transport", "address", ...SOFTWARE_OPTION_NAMES] as const;

/** One entry of the GID table (`ibv_gid_entry`). Its type is always RoCE v2. */
export interface GidEntry {
  readonly gid: Uint8Array;
  readonly address: string;
}

/** `ibv_async_event`. There is nothing to acknowledge. */
export interface DeviceEvent {
  readonly type: AsyncEventType;
  /** What happened and why, for people. */
  readonly message: string;
  readonly qp?: QueuePair;
  readonly cq?: CompletionQueue;
  readonly srq?: SharedReceiveQueue;
}

function toDeviceEvent({ type, resource, cause }: AsyncEvent): DeviceEvent {
  const wrapper = wrapperOf(resource);
  return {
    type,
    message: `${resource?.name ?? "Port 1"}: ${cause === undefined ? type : explain(cause)}`,
    ...(wrapper instanceof QueuePair && { qp: wrapper }),
    ...(wrapper instanceof CompletionQueue && { cq: wrapper }),
    ...(wrapper instanceof SharedReceiveQueue && { srq: wrapper }),
  };
}

/**
 * An open device (`ibv_context`). It emits "event" for each asynchronous event, and keeps Node running until it is
 * closed. Openings of one address in one process share the device, and each owns what it created.
 * It emits "error" only with what the `when` of a fault rule has thrown.
 */
export class Device extends EventEmitter<{ event: [DeviceEvent]; error: [unknown] }> implements AsyncDisposable {
  /** Loses, repeats, reorders, corrupts and delays packets, for tests. */
  readonly faults: DeviceFaults;
  /** @internal */
  readonly provider: Provider;
  /** @internal */
  readonly context: Context;
  /** @internal */
  readonly clock: Clock;
  /**
   * Called when it closes.
   * @internal
   */
  readonly closers = new Set<() => void>();
  readonly #lease: Lease;
  #closed = false;

  /** @internal */
  constructor(lease: Lease) {
    super();
    this.#lease = lease;
    this.provider = lease.provider;
    this.clock = lease.clock;
    this.context = new Context(lease.provider.registry, (event) => {
      queueMicrotask(() => this.emit("event", toDeviceEvent(event)));
    });
    this.faults = new DeviceFaults({
      lease,
      checkOpen: () => this.#checkOpen(),
      onRuleError: (error) => queueMicrotask(() => this.emit("error", error)),
    });
  }

  /** The IP address by which peers reach it. */
  get address(): string {
    return String(this.provider.addresses[0]);
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** `ibv_query_device`. */
  query(): DeviceAttributes {
    return this.provider.attributes;
  }

  /** `ibv_query_port`, for the one port. */
  queryPort(): PortAttributes {
    return this.provider.queryPort();
  }

  /** `ibv_query_gid_ex`. */
  queryGid(index = 0): GidEntry {
    const { addresses } = this.provider;
    const address = addresses[checkInteger("index", index, 0, addresses.length - 1)];
    return { gid: address.toGid(), address: String(address) };
  }

  /** A snapshot of the device's counters. */
  counters(): Counters {
    return this.provider.totalCounters();
  }

  /** `ibv_alloc_pd`. */
  allocPd(): ProtectionDomain {
    this.#checkOpen();
    return new ProtectionDomain(this.provider.allocPd(this.context), this);
  }

  /** `ibv_create_cq`. `depth` is how many completions it holds; 256 by default. */
  createCq(options: { readonly depth?: number } = {}): CompletionQueue {
    this.#checkOpen();
    checkOptionNames("A CQ's options", options, ["depth"]);
    return new CompletionQueue(this.provider.createCq(this.context, options.depth ?? 256), this.#lease);
  }

  /** Releases everything that was created from this opening. Closing twice is harmless. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    for (const close of this.closers) close();
    this.context.close();
    this.faults.closeRules();
    this.#lease.release();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #checkOpen(): void {
    if (this.#closed) throw new RdmaError("ERR_RDMA_CLOSED", `The device at ${this.address} is closed`);
  }
}

function parseOptions(options: DeviceOptions): { network: Network; address?: IpAddress; link: LinkOptions } {
  const { transport = "roce", address, simulator, socketBufferSize, faults, pcap } = options;
  if (transport !== "roce" && transport !== "iwarp") throw invalidArgument("transport", '"roce" or "iwarp"', transport);
  if (socketBufferSize !== undefined) checkInteger("socketBufferSize", socketBufferSize, 4096, 2 ** 30 - 1);
  if (faults !== undefined) checkFaults(faults);
  if (pcap !== undefined && (typeof pcap !== "string" || pcap === ""))
    throw invalidArgument("pcap", "a file's path", pcap);
  if (simulator !== undefined && !(simulator instanceof Simulator)) {
    throw invalidArgument("simulator", "a Simulator", simulator);
  }
  const link = { socketBufferSize, faults: faults && { ...faults }, pcap: pcap && resolve(pcap) };
  const network = (simulator?.networks ?? hostNetworks)[transport];
  return { network, link, address: address === undefined ? undefined : IpAddress.parse(address) };
}

function leaseSystemDevice(options: DeviceOptions, toward: IpAddress | undefined): Lease {
  const { device, transport, address } = options;
  if (typeof device !== "string" || device === "") throw invalidArgument("device", 'a name such as "mlx5_0"', device);
  const ours = SOFTWARE_OPTION_NAMES.filter((name) => options[name] !== undefined).join(" and ");
  if (ours !== "") {
    const message = `Only softverbs' own devices take ${ours}, and ${quote(device)} is the system's; leave out one or the other`;
    throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", message);
  }
  return openSystemDevice(device, {
    transport,
    toward,
    address: address === undefined ? undefined : IpAddress.parse(address),
  });
}

function lease(options: DeviceOptions, toward?: IpAddress): Lease {
  checkOptionNames("A device's options", options, [...DEVICE_OPTION_NAMES, "device"]);
  if (options.device !== undefined) return leaseSystemDevice(options, toward);
  const { network, address, link } = parseOptions(options);
  if (address !== undefined) return network.open(address, link);
  return toward === undefined ? network.openAnywhere(link) : network.openToward(toward, link);
}

/** `ibv_open_device`. */
export async function openDevice(options: DeviceOptions = {}): Promise<Device> {
  return new Device(lease(options));
}

/**
 * Opens a device that can reach `destination`, unless the options name an address.
 * @internal
 */
export async function openDeviceToward(destination: IpAddress, options: DeviceOptions = {}): Promise<Device> {
  return new Device(lease(options, destination));
}
