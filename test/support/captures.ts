import { readdirSync, readFileSync } from "node:fs";
import { IpAddress } from "../../src/wire/ip-address.js";
import { ROCE_PORT } from "../../src/wire/packet-batch.js";

const DIRECTORY = new URL("../captures/", import.meta.url);
const FILE_HEADER = 24;
const RECORD_HEADER = 16;
const ETHERNET_HEADER = 14;
const UDP_HEADER = 8;
const UDP = 17;

export interface CapturedPacket {
  source: IpAddress;
  destination: IpAddress;
  sourcePort: number;
  /** Zero for IPv6. */
  ipv4Id: number;
  /** From the BTH to the ICRC. */
  bytes: Uint8Array;
}

/** The names of the captures of RoCE traffic between two Linux kernels. */
export const ROCE_CAPTURES = readdirSync(DIRECTORY)
  .filter((name) => /^roce-.*\.pcap$/.test(name))
  .sort();

export function readRocePackets(fileName: string): CapturedPacket[] {
  return parseRocePackets(readFileSync(new URL(fileName, DIRECTORY)));
}

/** The RoCE packets of a little-endian Ethernet pcap file. */
export function parseRocePackets(file: Uint8Array): CapturedPacket[] {
  const view = new DataView(file.buffer, file.byteOffset, file.byteLength);
  const packets: CapturedPacket[] = [];
  for (let record = FILE_HEADER; record < file.length; record += RECORD_HEADER + view.getUint32(record + 8, true)) {
    const header = parseIpHeader(view, record + RECORD_HEADER + ETHERNET_HEADER);
    if (header?.protocol !== UDP || view.getUint16(header.end + 2) !== ROCE_PORT) continue;
    const { source, destination, ipv4Id, end: udp } = header;
    const bytes = new Uint8Array(file.subarray(udp + UDP_HEADER, udp + view.getUint16(udp + 4)));
    packets.push({ source, destination, sourcePort: view.getUint16(udp), ipv4Id, bytes });
  }
  return packets;
}

function parseIpHeader(view: DataView, at: number) {
  switch (view.getUint16(at - 2)) {
    case 0x0800:
      return {
        protocol: view.getUint8(at + 9),
        source: IpAddress.ipv4(view.getInt32(at + 12)),
        destination: IpAddress.ipv4(view.getInt32(at + 16)),
        ipv4Id: view.getUint16(at + 4),
        end: at + 4 * (view.getUint8(at) & 0xf),
      };
    case 0x86dd:
      return {
        protocol: view.getUint8(at + 6),
        source: IpAddress.read(view, at + 8),
        destination: IpAddress.read(view, at + 24),
        ipv4Id: 0,
        end: at + 40,
      };
    default:
      return undefined;
  }
}
