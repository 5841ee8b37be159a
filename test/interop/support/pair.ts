import { createCipheriv } from "node:crypto";
import { expect } from "vitest";
import { IPV4, type Network } from "./lab.js";
import { openLinuxSide } from "./linux-side.js";
import { openOurSide } from "./our-side.js";
import type { ConnectOptions, Local, Qp, Region, Request, Side } from "./side.js";

export const DIRECTIONS = ["softverbs to Linux", "Linux to softverbs"] as const;
export type Direction = (typeof DIRECTIONS)[number];

export const ALL_RIGHTS = { remoteRead: true, remoteWrite: true, remoteAtomic: true };

/** Close to the end of the 24 bits, so that most tests cross the wrap. */
const FIRST_PSNS = { requester: 0xfffffd, responder: 0xfffffa };

export interface PairOptions extends Partial<Omit<ConnectOptions, "sqPsn">> {
  readonly network?: Network;
}

/** A side with its connected QP. */
async function withQp(side: Side) {
  const qp: Qp = await side.createQp();
  const { address, register, completion } = side;
  const perform = (request: Request) => qp.post(request).then(completion);
  return { ...qp, address, register, completion, perform };
}

/** An RC connection between softverbs and rxe. `device` is softverbs's, whichever role it has. */
export async function connectPair(direction: Direction, { network = IPV4, ...given }: PairOptions = {}) {
  const linux = openLinuxSide(network);
  const ours = await openOurSide(network);
  const sides = direction === "softverbs to Linux" ? [ours, linux] : [linux, ours];
  const [requester, responder] = await Promise.all(sides.map(withQp));
  const options = { pathMtu: 1024, rnrRetry: 7, minRnrTimer: 18, ...given } as const;
  const endpoint = ({ address, qpNum }: typeof requester, psn: number) => ({ address, qpNum, psn });
  await requester.connect(endpoint(responder, FIRST_PSNS.responder), { ...options, sqPsn: FIRST_PSNS.requester });
  await responder.connect(endpoint(requester, FIRST_PSNS.requester), { ...options, sqPsn: FIRST_PSNS.responder });
  return { requester, responder, device: ours.device };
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
