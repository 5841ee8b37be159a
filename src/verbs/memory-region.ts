import { invalidArgument } from "../base/arguments.js";
import type { BufferMemory } from "../core/memory.js";
import type { ProviderMr } from "../core/provider.js";
import { type AccessRights, bitsToRights } from "./access-rights.js";
import { Closeable } from "./closeable.js";
import { checkSlice, RemoteRegion } from "./remote-region.js";

/** Registered memory (`ibv_mr`). Closing it ends all access at once, also by transfers in progress. */
export class MemoryRegion extends Closeable {
  /** @internal */
  readonly resource: ProviderMr;
  readonly #memory: BufferMemory;

  /** @internal */
  constructor(resource: ProviderMr, memory: BufferMemory) {
    super();
    this.resource = resource;
    this.#memory = memory;
  }

  /** The registered bytes themselves, not a copy. Empty once the region is closed. */
  get bytes(): Uint8Array {
    return this.#memory.bytes;
  }

  get length(): number {
    return this.resource.range.length;
  }

  /** The address of its first byte, as peers and SGEs name it. */
  get iova(): bigint {
    return this.resource.range.address;
  }

  get lkey(): number {
    return this.resource.range.key >>> 0;
  }

  get rkey(): number {
    return this.resource.rkey >>> 0;
  }

  get access(): AccessRights {
    return bitsToRights(this.resource.rights);
  }

  /** What to hand to a peer. */
  get remote(): RemoteRegion {
    return new RemoteRegion({ address: this.iova, length: this.length, rkey: this.rkey });
  }

  /** The `length` bytes at `offset`, as a list of one piece; by default, all that follow it. Nothing is copied. */
  slice(offset: number, length?: number): ScatterList {
    return new ScatterList().add(this, offset, length);
  }
}

export interface ScatterPiece {
  readonly region: MemoryRegion;
  readonly offset: number;
  readonly length: number;
}

/** Pieces of registered memory that a request treats as one run of bytes. It may be changed once the post returns. */
export class ScatterList {
  readonly #pieces: ScatterPiece[] = [];
  #length = 0;

  get pieces(): readonly ScatterPiece[] {
    return this.#pieces;
  }

  /** In bytes. */
  get length(): number {
    return this.#length;
  }

  add(region: MemoryRegion, offset = 0, length: number = region?.length - offset): this {
    if (!(region instanceof MemoryRegion)) throw invalidArgument("region", "a MemoryRegion", region);
    checkSlice(offset, length, region.length);
    this.#pieces.push({ region, offset, length });
    this.#length += length;
    return this;
  }

  clear(): this {
    this.#pieces.length = 0;
    this.#length = 0;
    return this;
  }
}
