// Our iSER target on the host side, and Linux's initiator in the guest, which lab/iser drives.
import { chmodSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { afterAll, afterEach, expect, onTestFinished } from "vitest";
import { guest, IPV4, runInGuest, softverbs } from "./lab.js";
import { scratchPath } from "./paths.js";

export const ISER = "/run/iser";
export const TARGET_NAME = "iqn.2026-12.invalid.softverbs:disk";
export const INITIATOR_NAME = "iqn.2026-12.invalid.softverbs:guest1";

/** Emulation on a busy machine can hold up the answer to a ping, and Linux would then reconnect. */
const PATIENT = "node.conn[0].timeo.noop_out_timeout=60";

/** Logs out after each test, while the target still runs, and unloads the initiator after the last. */
export function useInitiator(): void {
  const run = (command: string) => () => {
    const { status, stderr } = runInGuest(ISER, command);
    expect(status, stderr).toBe(0);
  };
  afterEach(run("logout"), 240_000);
  afterAll(run("stop"), 240_000);
}

/** A file that the target's user can read and write, until the test ends. */
export function scratchFile(content: string): string {
  const path = scratchPath("bin");
  writeFileSync(path, content);
  chmodSync(path, 0o666);
  onTestFinished(() => rmSync(path));
  return path;
}

export function makeImage(mebibytes = 8): string {
  const path = scratchFile("");
  truncateSync(path, mebibytes * 2 ** 20);
  return path;
}

export async function startTarget(image: string, ...flags: string[]) {
  const target = softverbs("iser-target", image, "--address", IPV4.ours, ...flags);
  await target.says(/^Serving/m);
  return target;
}

/** The settings are those of iscsid.conf. */
export function tryLogin(...settings: string[]) {
  return guest(ISER, "login", IPV4.ours, PATIENT, ...settings);
}

/** Gives the disk of each session. */
export async function login(...settings: string[]): Promise<string[]> {
  return (await tryLogin(...settings).succeeds()).trim().split("\n");
}

/** Gives a function that tells what the guest's kernel has logged from now on, as a warning or worse. */
export async function watchKernel(): Promise<() => Promise<string>> {
  await guest("dmesg", "--clear").succeeds();
  return () => guest("dmesg", "--level=emerg,alert,crit,err,warn").succeeds();
}
