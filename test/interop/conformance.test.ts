// The suite runs in the guest, through the system provider. Each verdict that it prints is one test here.
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { documentedCapabilities } from "../conformance/manual.js";
import { CASES } from "../conformance/suite.js";
import { runInGuest, useDriver } from "./support/lab.js";
import { STAGED_PACKAGE, scratchPath } from "./support/paths.js";

/** In the guest's memory, from which Node loads the package three times as fast as from the shared folder. */
const GUEST_PACKAGE = "/tmp/conformance";

beforeAll(() => {
  const archive = scratchPath("tar");
  cpSync(new URL("../conformance", import.meta.url), `${STAGED_PACKAGE}/test/conformance`, { recursive: true });
  execFileSync("tar", ["-C", STAGED_PACKAGE, "-cf", archive, "--exclude=*.map", "--exclude=*.d.ts", "."]);
  expect(runInGuest("tar", `--one-top-level=${GUEST_PACKAGE}`, "-xf", archive)).toMatchObject({ status: 0 });
}, 120_000);

describe.each(["rxe", "siw"] as const)("Linux's %s", (driver) => {
  let run: ReturnType<typeof runInGuest>;
  let capabilities: unknown;
  let verdicts: { name: string; failure?: string }[];

  useDriver(driver);

  beforeAll(() => {
    run = runInGuest(process.execPath, `${GUEST_PACKAGE}/test/conformance/main.js`, `{"device":"${driver}0"}`);
    [capabilities, ...verdicts] = (run.stdout.match(/^.+\n/gm) ?? []).map((line) => JSON.parse(line));
  }, 300_000);

  for (const name of CASES.keys()) {
    test(name, () => {
      const verdict = verdicts.find((one) => one.name === name) ?? expect.fail(`The run ended early.\n${run.stderr}`);
      if (verdict.failure !== undefined) expect.fail(verdict.failure);
    });
  }

  test("has the capabilities that the manual lists", () => {
    expect(documentedCapabilities(`Linux ${driver}`)).toEqual(capabilities);
  });

  test("lets Node exit by itself, with nothing on stderr", () => {
    expect({ signal: run.signal, stderr: run.stderr }).toEqual({ signal: null, stderr: "" });
  });
});
