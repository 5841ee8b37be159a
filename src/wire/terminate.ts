// The payload of a Terminate, which says why its sender is ending the connection (RFC 5040 4.8).
import { Fpdu, LENGTH_SIZE, RdmapOpcode, READ_REQUEST_SIZE, ReadRequest, UNTAGGED_HEADER_SIZE } from "./fpdu.js";

/**
 * Each code is the layer, the error type and the error code, as one 16-bit number. RFC 5040 figure 9 has RDMAP's,
 * RFC 5041 7.2 has DDP's, and RFC 5044 8 and RFC 6581 8 have MPA's.
 */
const REASONS = {
  localCatastrophe: [0x0000, "it had a local error"],
  invalidStag: [0x0100, "the key is not valid"],
  bounds: [0x0101, "the range lies outside the region"],
  accessRights: [0x0102, "the region does not grant that access"],
  otherStream: [0x0103, "the key belongs to another PD or QP"],
  offsetWrap: [0x0104, "the address wraps around"],
  protectedFromInvalidation: [0x0109, "the key cannot be invalidated"],
  unspecifiedProtection: [0x01ff, "the access was refused"],
  rdmapVersion: [0x0205, "the RDMAP version is not 1"],
  unexpectedOpcode: [0x0206, "the opcode was unexpected"],
  streamCatastrophe: [0x0207, "the connection cannot go on"],
  globalCatastrophe: [0x0208, "its device cannot go on"],
  cannotInvalidate: [0x0209, "the key cannot be invalidated"],
  unspecifiedOperation: [0x02ff, "the operation was refused"],
  ddpCatastrophe: [0x1000, "it had a local error while placing data"],
  taggedInvalidStag: [0x1100, "the key is not valid, or does not grant that access"],
  taggedBounds: [0x1101, "the range lies outside the region"],
  taggedOtherStream: [0x1102, "the key belongs to another PD or QP"],
  taggedOffsetWrap: [0x1103, "the address wraps around"],
  taggedVersion: [0x1104, "the DDP version is not 1"],
  invalidQueue: [0x1201, "the queue number is wrong"],
  noBuffer: [0x1202, "no receive was posted, or more READs were in flight than agreed"],
  invalidMsn: [0x1203, "the message sequence number is wrong"],
  invalidOffset: [0x1204, "the message offset is wrong"],
  tooLong: [0x1205, "the message is longer than the receive"],
  untaggedVersion: [0x1206, "the DDP version is not 1"],
  streamLost: [0x2001, "the TCP connection was lost"],
  badCrc: [0x2002, "the CRC is wrong"],
  markerMismatch: [0x2003, "a marker and a length disagree"],
  badSetupFrame: [0x2004, "the MPA request or reply is not valid"],
  mpaCatastrophe: [0x2005, "it had a local error during the setup"],
  insufficientIrd: [0x2006, "it cannot have as many READs coming in as the peer wants to send"],
  noMatchingRtr: [0x2007, "the two sides have no ready-to-receive message in common"],
} as const;

export const TerminateCode = Object.fromEntries(
  Object.entries(REASONS).map(([name, [code]]) => [name, code]),
) as Readonly<Record<keyof typeof REASONS, number>>;

const WORDS = new Map<number, string>(Object.values(REASONS));
const LAYERS = ["RDMAP", "DDP", "MPA"];

export function describeTerminateCode(code: number): string {
  const numbers = `${LAYERS[code >> 12] ?? `layer ${code >> 12}`} error type ${(code >> 8) & 0xf}, code ${code & 0xff}`;
  return `${WORDS.get(code) ?? "its reason is unknown"} (${numbers})`;
}

/** Whether the code blames a key, its range or its rights. */
export function isProtectionCode(code: number): boolean {
  return (code & 0xefff) >> 8 === 1 && code !== TerminateCode.taggedVersion;
}

const CONTROL_SIZE = 4;
const Includes = { length: 0x8000, ddpHeader: 0x4000, rdmapHeader: 0x2000 } as const;

export interface Terminate {
  readonly code: number;
  /** The headers of the segment that was refused, if they were included. Its payload is not. */
  readonly culprit?: Fpdu;
  readonly read?: ReadRequest;
}

/** @param culprit A frame that was decoded from `bytes`, and is to blame. */
export function encodeTerminate(code: number, culprit?: Fpdu, bytes: Uint8Array = new Uint8Array(0)): Uint8Array {
  const control = Buffer.alloc(CONTROL_SIZE);
  control.writeUint16BE(code);
  if (culprit === undefined) return control;
  const isRead = !culprit.tagged && culprit.opcode === RdmapOpcode.readRequest;
  const quoted = isRead && culprit.payloadLength === READ_REQUEST_SIZE ? READ_REQUEST_SIZE : 0;
  control.writeUint16BE(Includes.length | Includes.ddpHeader | (quoted > 0 ? Includes.rdmapHeader : 0), 2);
  return Buffer.concat([control, bytes.subarray(culprit.at, culprit.payloadAt + quoted)]);
}

/**
 * On a little-endian machine, Linux's siw lays out both bytes of bit fields from the wrong end: the layer and the error
 * type change places, and the three flags land in reserved bits.
 */
function undoSiwOrder(code: number, includes: number): [code: number, includes: number] {
  const swapped = ((code << 4) & 0xf000) | ((code >> 4) & 0x0f00) | (code & 0xff);
  const mirrored = ((includes & 0x100) << 7) | ((includes & 0x200) << 5) | ((includes & 0x400) << 3);
  const isSiws = includes < Includes.rdmapHeader && WORDS.has(swapped) && (mirrored !== 0 || !WORDS.has(code));
  return isSiws ? [swapped, mirrored] : [code, includes];
}

/** Undefined if it is too short to hold a code. Headers that are cut off are left out. */
export function decodeTerminate(payload: Uint8Array): Terminate | undefined {
  if (payload.length < CONTROL_SIZE) return undefined;
  const padded = new Uint8Array(CONTROL_SIZE + LENGTH_SIZE + UNTAGGED_HEADER_SIZE + READ_REQUEST_SIZE);
  padded.set(payload.subarray(0, padded.length));
  const view = new DataView(padded.buffer);
  const [code, includes] = undoSiwOrder(view.getUint16(0), view.getUint16(2));
  if (!(includes & Includes.ddpHeader)) return { code };
  if (!(includes & Includes.length)) view.setUint16(CONTROL_SIZE, UNTAGGED_HEADER_SIZE);
  const culprit = new Fpdu();
  if (!culprit.decode(view, CONTROL_SIZE) || culprit.payloadAt > payload.length) return { code };
  const hasRead = includes & Includes.rdmapHeader && culprit.payloadAt + READ_REQUEST_SIZE <= payload.length;
  return hasRead ? { code, culprit, read: new ReadRequest().decode(view, culprit.payloadAt) } : { code, culprit };
}
