import { checkUint64 } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import type { Random } from "../base/random.js";
import { Access } from "./access.js";
import { Grant } from "./key-table.js";
import type { Memory } from "./memory.js";
import type { ProviderMr } from "./provider.js";
import { Resource } from "./resource.js";
import { Segment } from "./segment.js";
import type { SoftDevice } from "./soft-device.js";

/** Looks like a pointer, as on a real device, so that code which forgets the iova fails here too. */
function randomIova(random: Random): bigint {
  return 0x7000_0000_0000n + (BigInt(random()) << 12n);
}

function checkRegistration(length: number, rights: number, iova: bigint): void {
  if (rights & (Access.remoteWrite | Access.remoteAtomic) && !(rights & Access.localWrite)) {
    throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", "remoteWrite and remoteAtomic need localWrite too");
  }
  if (checkUint64("iova", iova) + BigInt(length) > 2n ** 64n) {
    throw new RdmaError("ERR_RDMA_INVALID_ARGUMENT", `${length} bytes at iova 0x${iova.toString(16)} pass 2 ** 64`);
  }
}

export class SoftMr extends Resource implements ProviderMr {
  readonly #device: SoftDevice;
  readonly #grant: Grant;

  constructor(device: SoftDevice, pd: Resource, memory: Memory, rights: number, iova = randomIova(device.random)) {
    checkRegistration(memory.length, rights, iova);
    super("mr", pd.context, [pd]);
    this.#device = device;
    this.#grant = new Grant(this, pd, Segment.at(device.keys.unusedKey(), iova, memory.length), rights, memory);
    device.keys.grant(this.#grant);
  }

  get range(): Segment {
    return this.#grant.range;
  }

  get rkey(): number {
    return this.#grant.range.key;
  }

  get rights(): number {
    return this.#grant.rights;
  }

  protected release(): void {
    this.#device.keys.revoke(this.#grant);
    this.#grant.memory.release();
  }
}
