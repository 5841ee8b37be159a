import { checkInteger, checkOptionNames, invalidArgument } from "../base/arguments.js";
import { type Memory, OwnedMemory } from "../core/memory.js";
import type { ProviderPd, WindowType } from "../core/provider.js";
import type { SrqCapacity } from "../core/queues.js";
import { type AccessRights, REGION_RIGHTS, regionRightsToBits } from "./access-rights.js";
import { AddressHandle } from "./address-handle.js";
import { Closeable } from "./closeable.js";
import type { Device } from "./device.js";
import { FastRegion } from "./fast-region.js";
import { MemoryRegion, memoryOf } from "./memory-region.js";
import { MemoryWindow } from "./memory-window.js";
import { type QpOptions, type Route, toCoreRoute, toProviderOptions } from "./qp-options.js";
import { QueuePair } from "./queue-pair.js";
import { SharedReceiveQueue } from "./shared-receive-queue.js";

export interface RegionOptions extends AccessRights {
  /** The address by which peers name the first byte. By default a random one, which looks like a pointer. */
  readonly iova?: bigint;
}

const REGION_OPTION_NAMES = [...REGION_RIGHTS, "iova"];

function regionRights(options: RegionOptions, localWriteByDefault: boolean): number {
  checkOptionNames("A region's options", options, REGION_OPTION_NAMES);
  const { iova: _, ...rights } = options;
  return regionRightsToBits({ ...rights, localWrite: rights.localWrite ?? (localWriteByDefault || undefined) });
}

/** A protection domain (`ibv_pd`): a QP reaches only the regions of its own. */
export class ProtectionDomain extends Closeable {
  /** @internal */
  readonly resource: ProviderPd;
  readonly device: Device;

  /** @internal */
  constructor(resource: ProviderPd, device: Device) {
    super();
    this.resource = resource;
    this.device = device;
  }

  /** `ibv_reg_mr_iova`. If the buffer is later detached or resized, requests that use the region fail. */
  regMr(bytes: Uint8Array, options: RegionOptions = {}): MemoryRegion {
    return this.#register(regionRights(options, false), memoryOf(bytes), options.iova);
  }

  /**
   * Allocates zeroed, page-aligned memory and registers it, with `localWrite` unless that is turned off.
   * The memory ends with the region: use no view of it after `close`.
   */
  alloc(length: number, options: RegionOptions = {}): MemoryRegion {
    checkInteger("length", length, 0, Number.MAX_SAFE_INTEGER);
    return this.#register(regionRights(options, true), new OwnedMemory(length), options.iova);
  }

  /** `ib_alloc_mr`: a region for fast registration, whose page list holds up to `maxPages`; 256 by default. */
  allocMr(options: { readonly maxPages?: number } = {}): FastRegion {
    checkOptionNames("A fast region's options", options, ["maxPages"]);
    return new FastRegion(this.resource.allocMr(options.maxPages ?? 256));
  }

  /** `ibv_alloc_mw`. */
  allocMw(type: WindowType): MemoryWindow {
    if (type !== 1 && type !== 2) throw invalidArgument("A window's type", "1 or 2", type);
    return new MemoryWindow(this.resource.allocMw(type));
  }

  /** `ibv_create_ah`. */
  createAh(route: Route): AddressHandle {
    return new AddressHandle(this.resource.createAh(toCoreRoute(route, this.device.provider.addresses)));
  }

  /** `ibv_create_srq`. By default it holds 128 receives of up to 4 SGEs. */
  createSrq(options: Partial<SrqCapacity> = {}): SharedReceiveQueue {
    checkOptionNames("An SRQ's options", options, ["maxWr", "maxSge"]);
    const { maxWr = 128, maxSge = 4 } = options;
    return new SharedReceiveQueue(this.resource.createSrq({ capacity: { maxWr, maxSge } }));
  }

  /** `ibv_create_qp`. */
  createQp(options: QpOptions): QueuePair {
    return new QueuePair(this.resource.createQp(toProviderOptions(options)), this.device);
  }

  #register(rights: number, memory: Memory, iova: bigint | undefined): MemoryRegion {
    return new MemoryRegion(this.resource.regMr(memory, rights, iova));
  }
}
