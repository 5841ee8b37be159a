import { randomInt } from "node:crypto";

/** A source of uniformly random unsigned 32-bit integers. */
export type Random = () => number;

export const secureRandom: Random = () => randomInt(2 ** 32);

/** SplitMix32: one seed gives one sequence, on every machine and in every release. */
export function seededRandom(seed: number): Random {
  let state = seed | 0;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return (mixed ^ (mixed >>> 15)) >>> 0;
  };
}
