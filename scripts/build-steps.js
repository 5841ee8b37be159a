// What the build scripts share. It runs before any dependency is installed, so it uses Node alone.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const ROOT = fileURLToPath(new URL("..", import.meta.url));

export const inRoot = (...path) => join(ROOT, ...path);

export function report(message) {
  console.error(`softverbs: ${message}`);
}

/** Runs a command, and shows its output only if it fails or writes to stderr. */
export function run(failure, command, args, env = {}) {
  const options = { cwd: ROOT, env: { ...process.env, ...env }, encoding: "utf8", maxBuffer: 1 << 28 };
  const { status, error, stdout, stderr } = spawnSync(command, args, options);
  if (error) throw new Error(`${failure}: ${error.message}`);
  process.stderr.write(status === 0 ? stderr : stdout + stderr);
  if (status !== 0) throw new Error(failure);
}

/** Runs `step` while no other build of this tree runs one. */
export async function exclusively(step) {
  const lock = inRoot("build", "lock");
  fs.mkdirSync(inRoot("build"), { recursive: true });
  while (!tryLock(lock)) await sleep(100);
  try {
    step();
  } finally {
    fs.rmSync(lock, { force: true });
  }
}

/** The lock is a symbolic link to its owner's pid, since a link is made and filled in one step. */
function tryLock(lock) {
  try {
    fs.symlinkSync(String(process.pid), lock);
    return true;
  } catch (error) {
    if (error.code !== "EEXIST") throw error;
  }
  try {
    process.kill(Number(fs.readlinkSync(lock)), 0);
  } catch (error) {
    if (error.code === "ESRCH") fs.rmSync(lock, { force: true });
  }
  return false;
}

/** Calls `make` unless `output` exists and was made from the same `inputs` (files or folders) and `settings`. */
export async function makeIfStale({ name, inputs, settings = "", output, make }) {
  const stamp = inRoot("build", `${name}.stamp`);
  const wanted = fingerprint(inputs, settings);
  const isFresh = () =>
    fs.existsSync(inRoot(output)) && fs.existsSync(stamp) && fs.readFileSync(stamp, "utf8") === wanted;
  if (isFresh()) return;
  await exclusively(() => {
    if (isFresh()) return;
    fs.rmSync(stamp, { force: true });
    make();
    fs.writeFileSync(stamp, wanted);
  });
}

function fingerprint(inputs, settings) {
  const hash = createHash("sha256").update(settings);
  for (const file of inputs.flatMap(filesAt)) hash.update(`\0${file}\0`).update(fs.readFileSync(inRoot(file)));
  return hash.digest("hex");
}

function filesAt(path) {
  if (!fs.statSync(inRoot(path)).isDirectory()) return [path];
  const names = fs.readdirSync(inRoot(path)).filter((name) => !name.startsWith("."));
  return names.sort().flatMap((name) => filesAt(join(path, name)));
}
