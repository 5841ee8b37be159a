// T10 protection information: 8 bytes after each block, which hold a guard, an application tag and a reference tag
// (SBC-3 4.22).

export const PI_SIZE = 8;

const POLYNOMIAL = 0x8bb7;

/** Table `n` gives the CRC of a byte that `n` zero bytes follow. */
const TABLES = new Uint16Array(4 * 256);
for (let byte = 0; byte < 256; byte++) {
  let crc = byte << 8;
  for (let bit = 1; bit <= 32; bit++) {
    crc = ((crc << 1) ^ (crc & 0x8000 ? POLYNOMIAL : 0)) & 0xffff;
    if (bit % 8 === 0) TABLES[(bit / 8 - 1) * 256 + byte] = crc;
  }
}

/** CRC-16/T10-DIF. */
export function crcGuard(block: Uint8Array): number {
  let crc = 0;
  let at = 0;
  for (; at + 4 <= block.length; at += 4) {
    const leading = TABLES[768 + (block[at] ^ (crc >> 8))] ^ TABLES[512 + (block[at + 1] ^ (crc & 0xff))];
    crc = leading ^ TABLES[256 + block[at + 2]] ^ TABLES[block[at + 3]];
  }
  for (; at < block.length; at++) crc = ((crc << 8) & 0xffff) ^ TABLES[block[at] ^ (crc >> 8)];
  return crc;
}

/** The Internet checksum of RFC 1071, over an even number of bytes. */
export function ipGuard(block: Uint8Array): number {
  let sum = 0;
  for (let at = 0; at < block.length; at += 2) sum += (block[at] << 8) | block[at + 1];
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >>> 16);
  return ~sum & 0xffff;
}
