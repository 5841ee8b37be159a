/** Packet and message sequence numbers count modulo 2 ** 24, so `<` must never be used on them. */
export const PSN_MASK = 0xffffff;

export function psnAdd(psn: number, count: number): number {
  return (psn + count) & PSN_MASK;
}

/** How far `psn` is ahead of `other`; negative if it is in the half of the circle behind it (IBTA 9.7.1). */
export function psnDiff(psn: number, other: number): number {
  return ((psn - other) << 8) >> 8;
}

/** How many packets, and so PSNs, a message takes. An empty one takes one. */
export function packetCount(length: number, pathMtu: number): number {
  return length <= pathMtu ? 1 : Math.ceil(length / pathMtu);
}
