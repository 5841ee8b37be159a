// Takes a clone from any state to a working dist/, doing only what is needed.
import { existsSync, readFileSync, rmSync } from "node:fs";
import { exclusively, inRoot, makeIfStale, report, run } from "./build-steps.js";

const TSC_STATE = "build/tsc.tsbuildinfo";

function packagesIn(lockFile) {
  return existsSync(inRoot(lockFile)) ? JSON.parse(readFileSync(inRoot(lockFile), "utf8")).packages : {};
}

function dependenciesAreInstalled() {
  const installed = packagesIn("node_modules/.package-lock.json");
  return Object.entries(packagesIn("package-lock.json")).every(
    ([path, { version, optional }]) => path === "" || optional || installed[path]?.version === version,
  );
}

function installDependencies() {
  if (dependenciesAreInstalled()) return;
  report("installing dependencies");
  // Our own install script would wait for the lock that this step holds.
  const args = ["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"];
  run("the dependencies did not install", "npm", args);
}

function compile() {
  report("compiling TypeScript");
  // tsc trusts its state file, and would not write again what has been deleted.
  if (!existsSync(inRoot("dist/index.js"))) rmSync(inRoot(TSC_STATE), { force: true });
  const args = [inRoot("node_modules/typescript/bin/tsc"), "--incremental", "--tsBuildInfoFile", TSC_STATE];
  run("the TypeScript did not compile", process.execPath, args);
}

try {
  if (!dependenciesAreInstalled()) await exclusively(installDependencies);
  await import("./build-native.js");
  if (!process.exitCode) {
    const inputs = ["src", "tsconfig.json", "package-lock.json"];
    await makeIfStale({ name: "dist", inputs, output: "dist/index.js", make: compile });
  }
} catch (error) {
  report(error.message);
  process.exitCode = 1;
}
