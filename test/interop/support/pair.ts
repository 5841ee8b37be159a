import { createCipheriv } from "node:crypto";
import { expect } from "vitest";
import { IPV4, type Network } from "./lab.js";
import { openLinuxSide } from "./linux-side.js";
import { openOurSide } from "./our-side.js";
import type { ConnectOptions, Local, Qp, QpOptions, Region, Request, Side } from "./side.js";

export const DIRECTIONS = ["softverbs to Linux", "Linux to softverbs"] as const;
export type Direction = (typeof DIRECTIONS)[number];

export const ALL_RIGHTS = { remoteRead: true, remoteWrite: true, remoteAtomic: true };

/** Close to the end of the 24 bits, so that most tests cross the wrap. */
const FIRST_PSNS = { requester: 0xfffffd, responder: 0xfffffa };

export interface PairOptions extends Partial<Omit<ConnectOptions, "sqPsn">> {
  readonly network?: Network;
  readonly type?: "rc" | "uc";
}

/** A side with one of its QPs. */
export async function withQp(side: Side, options?: QpOptions) {
  const qp: Qp = await side.createQp(options);
  const perform = (request: Request) => qp.post(request).then(side.completion);
  return { ...side, ...qp, perform };
}

type End = Awaited<ReturnType<typeof withQp>>;

/** softverbs and rxe, the one that the direction starts from first. */
export async function openSides(direction: Direction, network = IPV4) {
  const linux = openLinuxSide(network);
  const ours = await openOurSide(network);
  return { ours, sides: direction === "softverbs to Linux" ? [ours, linux] : [linux, ours] };
}

export async function connectEnds(requester: End, responder: End, given: Partial<ConnectOptions> = {}): Promise<void> {
  const options = { pathMtu: 1024, rnrRetry: 7, minRnrTimer: 18, ...given } as const;
  const endpoint = ({ address, qpNum }: End, psn: number) => ({ address, qpNum, psn });
  await requester.connect(endpoint(responder, FIRST_PSNS.responder), { ...options, sqPsn: FIRST_PSNS.requester });
  await responder.connect(endpoint(requester, FIRST_PSNS.requester), { ...options, sqPsn: FIRST_PSNS.responder });
}

/** A connection between softverbs and rxe. `ours` and `device` are softverbs's, whichever role it has. */
export async function connectPair(direction: Direction, { network, type, ...given }: PairOptions = {}) {
  const { ours, sides } = await openSides(direction, network);
  const [requester, responder] = await Promise.all(sides.map((side) => withQp(side, { type })));
  await connectEnds(requester, responder, given);
  return { requester, responder, ours, device: ours.device };
}

export const QKEY = 0x11223344;

/** A UD QP on each side, and the way from the first to the second. */
export async function datagramPair(direction: Direction, network = IPV4) {
  const { sides } = await openSides(direction, network);
  const [sender, receiver] = await Promise.all(sides.map((side) => withQp(side, { type: "ud" })));
  await Promise.all([sender.activate(QKEY), receiver.activate(QKEY)]);
  return { sender, receiver, to: { ah: await sender.createAh(receiver.address), qpNum: receiver.qpNum, qkey: QKEY } };
}

export function part(region: Region, offset = 0, length = region.remote.length - offset): Local {
  return { region, offset, length };
}

/** Bytes that never repeat, and are the same for the same seed. */
export function noise(length: number, seed: number): Buffer {
  return createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(length));
}

/** Names the first wrong byte, where `toEqual` would print megabytes. */
export async function expectContents(region: Region, expected: Buffer): Promise<void> {
  const actual = await region.contents();
  expect(actual.length).toBe(expected.length);
  const firstWrongByte = actual.equals(expected) ? undefined : actual.findIndex((byte, i) => byte !== expected[i]);
  expect(firstWrongByte, "the offset of the first wrong byte").toBeUndefined();
}
