import { isUint8Array } from "node:util/types";
import { checkInteger, checkOptionNames, invalidArgument } from "../base/arguments.js";
import { BufferMemory, OwnedMemory } from "../core/memory.js";
import type { ProviderPd } from "../core/provider.js";
import { type AccessRights, RIGHT_NAMES, rightsToBits } from "./access-rights.js";
import { Closeable } from "./closeable.js";
import type { Device } from "./device.js";
import { MemoryRegion } from "./memory-region.js";
import { type QpOptions, toProviderOptions } from "./qp-options.js";
import { QueuePair } from "./queue-pair.js";

export interface RegionOptions extends AccessRights {
  /** The address by which peers name the first byte. By default a random one, which looks like a pointer. */
  readonly iova?: bigint;
}

const REGION_OPTION_NAMES = [...RIGHT_NAMES, "iova"];

function regionRights(options: RegionOptions, localWriteByDefault: boolean): number {
  checkOptionNames("A region's options", options, REGION_OPTION_NAMES);
  const { iova: _, ...rights } = options;
  const localWrite = rights.localWrite ?? (localWriteByDefault || rights.remoteWrite || rights.remoteAtomic);
  return rightsToBits({ ...rights, localWrite });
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
    if (!isUint8Array(bytes)) throw invalidArgument("bytes", "a Uint8Array", bytes);
    return this.#register(regionRights(options, false), new BufferMemory(bytes), options.iova);
  }

  /**
   * Allocates zeroed, page-aligned memory and registers it, with `localWrite` unless that is turned off.
   * The memory ends with the region: use no view of it after `close`.
   */
  alloc(length: number, options: RegionOptions = {}): MemoryRegion {
    checkInteger("length", length, 0, Number.MAX_SAFE_INTEGER);
    return this.#register(regionRights(options, true), new OwnedMemory(length), options.iova);
  }

  /** `ibv_create_qp`. */
  createQp(options: QpOptions): QueuePair {
    return new QueuePair(this.resource.createQp(toProviderOptions(options)), this.device);
  }

  #register(rights: number, memory: BufferMemory, iova: bigint | undefined): MemoryRegion {
    return new MemoryRegion(this.resource.regMr(memory, rights, iova), memory);
  }
}
