import assert from "node:assert/strict";
import { randomFillSync } from "node:crypto";
import { isRdmaError } from "softverbs";

export const REMOTE = { remoteRead: true, remoteWrite: true };

/** No bytes, every padding, and both sides of each packet, page and TCP segment size. */
export const SIZES = [0, 1, 2, 3, 4, 255, 1023, 1024, 1025, 4095, 4096, 4097, 65_535, 65_537, 300_001];

export function randomBytes(length) {
  return randomFillSync(new Uint8Array(length));
}

/** Unlike `deepEqual`, it is quick on a megabyte, and says little. */
export function assertBytes(actual, expected, what = "the bytes") {
  assert.equal(actual.length, expected.length, `${what} have a length of ${actual.length}, not ${expected.length}`);
  if (Buffer.compare(actual, expected) === 0) return;
  assert.fail(`${what} differ from offset ${actual.findIndex((byte, index) => byte !== expected[index])}`);
}

export function assertZeroes(bytes, what = "the bytes that should be untouched") {
  assertBytes(bytes, new Uint8Array(bytes.length), what);
}

/** Private data may arrive padded. */
export function assertPadded(actual, expected) {
  assertBytes(actual.subarray(0, expected.length), expected, "the private data");
  assertZeroes(actual.subarray(expected.length), "the bytes of padding");
}

/** Compares the fields that `expected` has: of one object, or of each in a list. */
export function assertFields(actual, expected) {
  const pick = (from, like = from) => Object.fromEntries(Object.keys(like).map((name) => [name, from?.[name]]));
  const picked = Array.isArray(expected) ? actual.map((one, i) => pick(one, expected[i])) : pick(actual, expected);
  assert.deepEqual(picked, expected);
}

/** Marks a case as needing capabilities. On a device that lacks one, the same steps must be refused by its name. */
export function needing(capabilities, steps) {
  return async (bench) => {
    const missing = [capabilities].flat().filter((name) => bench.can[name] === false);
    if (missing.length === 0) return steps(bench);
    await assert.rejects(steps(bench), (error) => {
      if (!isRdmaError(error, "ERR_RDMA_NOT_SUPPORTED")) throw error;
      assert.match(error.message, new RegExp(`capabilities\\.(${missing.join("|")}) is false`));
      return true;
    });
  };
}
