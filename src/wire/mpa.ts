// The frames that open an iWARP connection: RFC 5044 7.1, with the enhanced setup of RFC 6581.

export type MpaFrameKind = "request" | "reply";

const KEYS = { request: Buffer.from("MPA ID Req Frame"), reply: Buffer.from("MPA ID Rep Frame") };
const KEY_SIZE = 16;
export const MPA_HEADER_SIZE = KEY_SIZE + 4;
export const MPA_MAX_PRIVATE_DATA = 512;
/** The enhanced setup takes this much of the private data. */
export const MPA_ENHANCED_SIZE = 4;

const Flag = { markers: 0x80, crc: 0x40, rejected: 0x20, enhanced: 0x10 } as const;

/**
 * The empty messages by which a peer-to-peer initiator can say that it is ready to receive, as bits of the setup word.
 */
export const Rtr = { none: 0, send: 1 << 30, write: 1 << 15, read: 1 << 14 } as const;
export const ANY_RTR = Rtr.send | Rtr.write | Rtr.read;
const PEER_TO_PEER = 1 << 31;
const DEPTH_MASK = 0x3fff;
/** As an IRD or an ORD: the upper layer will settle it (RFC 6581 9.1). */
export const DEPTH_NOT_NEGOTIATED = DEPTH_MASK;

export interface EnhancedSetup {
  /** How many READs the sender can have coming in, and how many it wants to have going out. */
  readonly ird: number;
  readonly ord: number;
  readonly peerToPeer: boolean;
  /** `Rtr` bits. */
  readonly rtr: number;
}

export interface MpaFrame {
  readonly kind: MpaFrameKind;
  readonly revision: number;
  readonly markers: boolean;
  readonly crc: boolean;
  readonly rejected: boolean;
  readonly enhanced?: EnhancedSetup;
  /** Less the enhanced setup. */
  readonly privateData: Uint8Array;
}

/** Whether `bytes`, however few, could be the start of such a frame. */
export function startsMpaFrame(kind: MpaFrameKind, bytes: Uint8Array): boolean {
  const length = Math.min(bytes.length, KEY_SIZE);
  return KEYS[kind].compare(bytes, 0, length, 0, length) === 0;
}

/** The size of the frame that starts with `header`. */
export function mpaFrameSize(header: Uint8Array): number {
  return MPA_HEADER_SIZE + ((header[KEY_SIZE + 2] << 8) | header[KEY_SIZE + 3]);
}

/** Takes exactly one frame. Undefined if it announces an enhanced setup that it has no room for. */
export function decodeMpaFrame(kind: MpaFrameKind, bytes: Uint8Array): MpaFrame | undefined {
  const [flags, revision] = bytes.subarray(KEY_SIZE);
  const body = Buffer.from(bytes.subarray(MPA_HEADER_SIZE));
  const frame = {
    kind,
    revision,
    markers: (flags & Flag.markers) !== 0,
    crc: (flags & Flag.crc) !== 0,
    rejected: kind === "reply" && (flags & Flag.rejected) !== 0,
  };
  if (revision < 2 || !(flags & Flag.enhanced)) return { ...frame, privateData: new Uint8Array(body) };
  if (body.length < MPA_ENHANCED_SIZE) return undefined;
  const word = body.readInt32BE(0);
  const enhanced = {
    ird: (word >> 16) & DEPTH_MASK,
    ord: word & DEPTH_MASK,
    peerToPeer: (word & PEER_TO_PEER) !== 0,
    rtr: word & ANY_RTR,
  };
  return { ...frame, enhanced, privateData: new Uint8Array(body.subarray(MPA_ENHANCED_SIZE)) };
}

export function encodeMpaFrame(frame: MpaFrame): Uint8Array {
  const { enhanced, privateData } = frame;
  const head = Buffer.alloc(MPA_HEADER_SIZE + (enhanced ? MPA_ENHANCED_SIZE : 0));
  KEYS[frame.kind].copy(head);
  for (const [name, bit] of Object.entries(Flag)) if (frame[name as keyof typeof Flag]) head[KEY_SIZE] |= bit;
  head[KEY_SIZE + 1] = frame.revision;
  head.writeUint16BE(head.length - MPA_HEADER_SIZE + privateData.length, KEY_SIZE + 2);
  if (enhanced) {
    const { ird, ord, peerToPeer, rtr } = enhanced;
    head.writeInt32BE((peerToPeer ? PEER_TO_PEER : 0) | rtr | (ird << 16) | ord, MPA_HEADER_SIZE);
  }
  return Buffer.concat([head, privateData]);
}
