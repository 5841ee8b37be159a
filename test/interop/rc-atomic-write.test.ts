import { describe, expect, test } from "vitest";
import { WcOpcode, WcStatus } from "../../src/index.js";
import { connectPair, DIRECTIONS, expectContents, noise } from "./support/pair.js";

const OK = { status: WcStatus.success };
const REFUSED = { status: WcStatus.remoteAccess };

describe.each(DIRECTIONS)("%s", (direction) => {
  test("an ATOMIC WRITE stores its 8 bytes, and needs the right to write", async () => {
    const { requester, responder } = await connectPair(direction);
    const value = 0xfedcba9876543210n;
    const expected = noise(24, 1);
    const target = await responder.register(expected, { remoteWrite: true });
    const completion = await requester.perform({ op: "atomicWrite", remote: target.remote.slice(8), value });
    expect(completion).toMatchObject({ ...OK, opcode: WcOpcode.atomicWrite });
    expected.writeBigUInt64LE(value, 8);
    await expectContents(target, expected);

    const { remote } = await responder.register(expected, { remoteRead: true });
    expect(await requester.perform({ op: "atomicWrite", remote, value })).toEqual(REFUSED);
  });
});
