// What only the system provider has to get right, in the guest, as an ordinary user, on Linux's own drivers.
import { copyFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { PLAIN, SCENARIOS } from "../system/support.js";
import { guest, useDriver } from "./support/lab.js";
import { STAGED_PACKAGE } from "./support/paths.js";

describe.each(["rxe", "siw"] as const)("on %s", (driver) => {
  useDriver(driver);

  async function passes(names: string[], memlockKiB: number) {
    const script = `${STAGED_PACKAGE}/scenarios.js`;
    copyFileSync(SCENARIOS, script);
    const setup = `chmod a+rw /dev/infiniband/*; ulimit -l ${memlockKiB}; exec setpriv --reuid=nobody "$@"`;
    const output = await guest(
      "sh",
      "-ec",
      setup,
      "sh",
      process.execPath,
      "--expose-gc",
      script,
      `${driver}0`,
      ...names,
    ).succeeds();
    expect(output.trim().split("\n")).toEqual(names);
  }

  test("devices are listed and chosen, buffers stay put, and nothing keeps Node busy or alive", () =>
    passes(PLAIN, 8192));
  test("a low memlock limit is named, with the cure", () => passes(["memlock"], 1024));
});
