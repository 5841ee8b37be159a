// What only the system provider has to get right, in the guest, as an ordinary user, on Linux's own drivers.
import { copyFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { PLAIN, SCENARIOS } from "../system/support.js";
import { guest, useDriver } from "./support/lab.js";
import { STAGED_PACKAGE } from "./support/paths.js";

describe.each(["rxe", "siw"] as const)("on %s", (driver) => {
  useDriver(driver);

  test("buffers stay put, nothing keeps Node busy or alive, and a low memlock limit is named", async () => {
    const names = [...PLAIN, "memlock"];
    const script = `${STAGED_PACKAGE}/scenarios.js`;
    copyFileSync(SCENARIOS, script);
    const setup = 'chmod a+rw /dev/infiniband/*; ulimit -l 8192; exec setpriv --reuid=nobody "$@"';
    const node = [process.execPath, "--expose-gc", script];
    const output = await guest("sh", "-ec", setup, "sh", ...node, `${driver}0`, ...names).succeeds();
    expect(output.trim().split("\n")).toEqual(names);
  });
});
