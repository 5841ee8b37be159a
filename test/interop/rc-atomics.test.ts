import { describe, expect, test } from "vitest";
import { WcOpcode, WcStatus } from "../../src/index.js";
import { losePackets } from "./support/loss.js";
import { connectPair, DIRECTIONS, part } from "./support/pair.js";

/** Above 2 ** 63, with no two bytes alike, so that a lost bit or a swapped byte shows. */
const START = 0xf1e2_d3c4_b5a6_9787n;

/** A word at the responder, and a function that runs an atomic on it and gives the old value. */
async function connectToWord(direction) {
  const { requester, responder } = await connectPair(direction);
  const word = await responder.register(new Uint8Array(BigUint64Array.of(START).buffer), { remoteAtomic: true });
  const result = await requester.register(Buffer.alloc(8));
  const read = async (region) => (await region.contents()).readBigUInt64LE();

  async function atomic(request) {
    const completion = await requester.perform({ ...request, local: part(result), remote: word.remote });
    expect(completion).toMatchObject({ status: WcStatus.success, opcode: WcOpcode[request.op] });
    return read(result);
  }

  return { atomic, value: () => read(word) };
}

describe.each(DIRECTIONS)("%s", (direction) => {
  test("fetch-and-add carries across 32 bits and wraps at 64", async () => {
    const { atomic, value } = await connectToWord(direction);
    expect(await atomic({ op: "fetchAdd", add: 0x8000_0001n })).toBe(START);
    expect(await atomic({ op: "fetchAdd", add: 0x1000_0000_0000_0002n })).toBe(0xf1e2_d3c5_35a6_9788n);
    expect(await value()).toBe(0x01e2_d3c5_35a6_978an);
  });

  test("compare-and-swap swaps only when all 64 bits match", async () => {
    const { atomic, value } = await connectToWord(direction);
    const swap = 0x8899_aabb_ccdd_eeffn;
    for (const compare of [START ^ 1n, START ^ (1n << 63n), START]) {
      expect(await atomic({ op: "compareSwap", compare, swap })).toBe(START);
    }
    expect(await value()).toBe(swap);
  });

  test("an atomic runs once, though its request or its answer is lost", async () => {
    const { atomic, value } = await connectToWord(direction);
    const loss = await losePackets(10);
    let count = 0n;
    do {
      for (let i = 0; i < 10; i++) expect(await atomic({ op: "fetchAdd", add: 1n })).toBe(START + count++);
    } while (Object.values(await loss.dropped()).some((dropped) => dropped < 2));
    expect(await value()).toBe(START + count);
  });
});
