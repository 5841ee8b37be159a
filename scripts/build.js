// Takes a clone from any state to a working dist/, doing only what is needed.
import { existsSync, readFileSync } from "node:fs";
import { exclusively, inRoot, makeIfStale, report, run } from "./build-steps.js";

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
  const runTool = (path, ...args) =>
    run("the TypeScript did not compile", process.execPath, [inRoot("node_modules", path), ...args]);
  runTool("rolldown/bin/cli.mjs", "--config");
  runTool("typescript/bin/tsc", "--noCheck");
}

try {
  if (!dependenciesAreInstalled()) await exclusively(installDependencies);
  await import("./build-native.js");
  if (!process.exitCode) {
    const inputs = ["src", "tsconfig.json", "rolldown.config.js", "package-lock.json"];
    await makeIfStale({ name: "dist", inputs, output: "dist/index.js", make: compile });
  }
} catch (error) {
  report(error.message);
  process.exitCode = 1;
}
