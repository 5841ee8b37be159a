import { viewOf } from "../base/bytes.js";
import { addon, type Crc32Ranges } from "./addon.js";
import { CRC32_FAST_PATH } from "./crc32.js";

const POLYNOMIAL = 0x82f63b78 | 0;
const SLICES = 16;

/** At `256 * n + byte` is what the byte adds to the register when n more bytes follow it. */
const TABLES = new Int32Array(256 * SLICES);
for (let at = 0; at < TABLES.length; at++) {
  let value = at < 256 ? at : TABLES[at - 256];
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (-(value & 1) & POLYNOMIAL);
  TABLES[at] = value;
}

/** What a little-endian word adds to the register when `following` more bytes follow it. */
function shareOf(word: number, following: number): number {
  const table = 256 * following;
  return (
    TABLES[table + 768 + (word & 0xff)] ^
    TABLES[table + 512 + ((word >>> 8) & 0xff)] ^
    TABLES[table + 256 + ((word >>> 16) & 0xff)] ^
    TABLES[table + (word >>> 24)]
  );
}

function crc32cRangesBySlicing(bytes: Uint8Array, ranges: Int32Array, count: number): void {
  const view = viewOf(bytes);
  for (let row = 0; row < 3 * count; row += 3) {
    let at = ranges[row];
    const end = at + ranges[row + 1];
    let state = ~ranges[row + 2];
    for (; at + SLICES <= end; at += SLICES) {
      state =
        shareOf(view.getInt32(at + 12, true), 0) ^
        shareOf(view.getInt32(at + 8, true), 4) ^
        shareOf(view.getInt32(at + 4, true), 8) ^
        shareOf(view.getInt32(at, true) ^ state, 12);
    }
    for (; at < end; at++) state = (state >>> 8) ^ TABLES[(state ^ bytes[at]) & 0xff];
    ranges[row + 2] = ~state;
  }
}

/** Like `crc32Ranges`, for the Castagnoli polynomial of iSCSI and MPA. */
export const crc32cRanges: Crc32Ranges = addon?.crc32c[CRC32_FAST_PATH ?? "tables"] ?? crc32cRangesBySlicing;
