import type { FuzzRandom } from "./random.js";

export interface MutateOptions {
  /** The byte order of the format's integers. Big-endian by default. */
  littleEndian?: boolean;
  /** Changes only this many bytes at the start, where the headers are. */
  within?: number;
}

/** Changes a few bits, bytes or aligned integers of `bytes` in place. */
export function scramble(random: FuzzRandom, bytes: Uint8Array, options: MutateOptions = {}): Uint8Array {
  const { littleEndian = false, within = bytes.length } = options;
  const target = Buffer.from(bytes.buffer, bytes.byteOffset, Math.min(within, bytes.length));
  do {
    const width = random.pick([1, 1, 2, 4, 4]);
    if (target.length < width) continue;
    const at = width * random.int(0, Math.floor(target.length / width) - 1);
    const old = littleEndian ? target.readUIntLE(at, width) : target.readUIntBE(at, width);
    const value = changed(random, old, 8 * width);
    if (littleEndian) target.writeUIntLE(value, at, width);
    else target.writeUIntBE(value, at, width);
  } while (random.chance(0.4));
  return bytes;
}

/** Another value for an unsigned field of up to 32 bits. */
export function changed(random: FuzzRandom, value: number, bits = 32): number {
  const choices = [value ^ (1 << random.int(0, bits - 1)), value + random.int(-8, 8), random.edge(bits)];
  return (random.pick([...choices, random.uint32(), 0, -1]) >>> 0) % 2 ** bits;
}

/** A copy of `bytes` that is cut short, lengthened, or has a stretch left out or repeated. */
export function resize(random: FuzzRandom, bytes: Uint8Array): Uint8Array {
  const start = random.int(0, bytes.length);
  const end = start + random.size(bytes.length - start);
  const parts = random.pick([
    [bytes.subarray(0, start)],
    [bytes.subarray(0, bytes.length - random.size(bytes.length))],
    [bytes, random.bytes(1 + random.size(255))],
    [bytes.subarray(0, start), bytes.subarray(end)],
    [bytes.subarray(0, end), bytes.subarray(start)],
  ]);
  return new Uint8Array(Buffer.concat(parts));
}

/** A copy of `bytes` that is scrambled, or now and then resized. */
export function mutate(random: FuzzRandom, bytes: Uint8Array, options: MutateOptions = {}): Uint8Array {
  return random.chance(0.2) ? resize(random, bytes) : scramble(random, new Uint8Array(bytes), options);
}
