import assert from "node:assert/strict";

/**
 * Where a Linux 6.12 driver departs from what the suite asks of every other provider. A case that asks `bench.has`
 * for one asserts what the driver does instead. docs/providers.md lists each by its summary.
 */
export const DIFFERENCES = {};

export function differenceOf(name) {
  return DIFFERENCES[name] ?? assert.fail(`${name} is not a known difference`);
}
