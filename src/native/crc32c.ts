const POLYNOMIAL = 0x82f63b78 | 0;

const TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let value = byte;
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (-(value & 1) & POLYNOMIAL);
  return value;
});

/** Like `crc32Ranges`, for the Castagnoli polynomial of iSCSI and MPA. */
export function crc32cRanges(bytes: Uint8Array, ranges: Int32Array, count: number): void {
  for (let row = 0; row < 3 * count; row += 3) {
    let state = ~ranges[row + 2];
    for (let at = ranges[row], end = at + ranges[row + 1]; at < end; at++) {
      state = (state >>> 8) ^ TABLE[(state ^ bytes[at]) & 0xff];
    }
    ranges[row + 2] = ~state;
  }
}
