import { checkLimit } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import { LIMITS } from "./limits.js";
import type { Memory } from "./memory.js";
import type { ProviderPd, ProviderQp, ProviderQpOptions } from "./provider.js";
import { type Context, Resource } from "./resource.js";
import type { SoftDevice } from "./soft-device.js";
import { SoftMr } from "./soft-mr.js";

export class SoftPd extends Resource implements ProviderPd {
  constructor(
    private readonly device: SoftDevice,
    context: Context,
  ) {
    super("pd", context);
  }

  regMr(memory: Memory, rights: number, iova?: bigint): SoftMr {
    try {
      this.checkOpen();
      return new SoftMr(this.device, this, memory, rights, iova);
    } catch (error) {
      memory.release();
      throw error;
    }
  }

  createQp(options: ProviderQpOptions): ProviderQp {
    this.checkOpen();
    this.#checkUsable(options.sendCq);
    this.#checkUsable(options.recvCq);
    const { capacity } = options;
    checkLimit("maxSendWr", capacity.maxSendWr, 0, LIMITS.maxQpWr);
    checkLimit("maxRecvWr", capacity.maxRecvWr, 0, LIMITS.maxQpWr);
    checkLimit("maxSendSge", capacity.maxSendSge, 0, LIMITS.maxSge);
    checkLimit("maxRecvSge", capacity.maxRecvSge, 0, LIMITS.maxSge);
    checkLimit("maxInlineData", capacity.maxInlineData, 0, LIMITS.maxInlineData);
    this.context.registry.checkRoom("qp");
    return this.device.createQp(this, options);
  }

  protected release(): void {}

  #checkUsable(resource: Resource): void {
    resource.checkOpen();
    if (resource.context === this.context) return;
    throw new RdmaError(
      "ERR_RDMA_INVALID_ARGUMENT",
      `${resource.name} and ${this.name} come from different openings of a device; create both from one`,
    );
  }
}
