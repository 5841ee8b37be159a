/** A negative number counts as the 32 bits that it holds. */
export function hex(value: number | bigint): string {
  return `0x${(typeof value === "number" ? value >>> 0 : value).toString(16)}`;
}

/** The least power of two that is `value` or more, for a whole number up to 2 ** 32. It leaves 0 as it is. */
export function ceilPowerOfTwo(value: number): number {
  return value <= 1 ? value : 2 ** (32 - Math.clz32(value - 1));
}
