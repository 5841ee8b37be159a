import { seededRandom } from "../../src/base/random.js";

/** Every choice of one fuzz case, decided by its seed. */
export class FuzzRandom {
  /** An unsigned 32-bit integer. */
  readonly uint32: () => number;

  constructor(readonly seed: number) {
    this.uint32 = seededRandom(seed);
  }

  /** An integer from `min` to `max`, both included. */
  int(min: number, max: number): number {
    return min + Math.floor((this.uint32() / 2 ** 32) * (max - min + 1));
  }

  chance(probability: number): boolean {
    return this.uint32() < probability * 2 ** 32;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.int(0, choices.length - 1)];
  }

  /** From 0 to `max`, with each order of magnitude as likely as the next. */
  size(max: number): number {
    return this.int(0, Math.min(max, 2 ** this.int(0, Math.ceil(Math.log2(max + 1)))));
  }

  /** An unsigned integer of up to 32 bits where checks tend to be wrong: at or beside a power of two. */
  edge(bits = 32): number {
    return (2 ** this.int(0, bits) + this.int(-1, 1)) % 2 ** bits;
  }

  bytes(length: number): Uint8Array {
    const bytes = new Uint8Array(length);
    for (let i = 0; i < length; i++) bytes[i] = this.uint32();
    return bytes;
  }
}
