import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { PEER, SHARE, STAGED_PACKAGE } from "./paths.js";

const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

function run(command: string, ...args: string[]): string {
  return execFileSync(command, args, { cwd: ROOT, encoding: "utf8" });
}

function buildPeer(): void {
  const folder = join(ROOT, "test/interop/peer");
  const sources = readdirSync(folder).flatMap((name) => (name.endsWith(".c") ? join(folder, name) : []));
  run("gcc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", PEER, ...sources, "-libverbs", "-lrdmacm");
}

function stagePackage(): void {
  const [, ...dependencies] = run("npm", "ls", "--omit=dev", "--all", "--parseable").trim().split("\n");
  const parts = ["package.json", "dist", "build/Release", ...dependencies.map((path) => relative(ROOT, path))];
  rmSync(STAGED_PACKAGE, { recursive: true, force: true });
  mkdirSync(STAGED_PACKAGE);
  run("cp", "--recursive", "--parents", ...parts, STAGED_PACKAGE);
  run("chmod", "--recursive", "a+rX", SHARE);
}

export default function setup(): void {
  if (!existsSync("/sys/class/net/lab-tap1")) {
    throw new Error("The interop tests run inside the lab's network namespace: start them with `npm run test:interop`");
  }
  buildPeer();
  stagePackage();
}
