// Builds the addon, if it is missing or older than its sources.
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { makeIfStale, report, run } from "./build-steps.js";

const CFLAGS = [process.env.CFLAGS, process.env.CI && "-Werror"].filter(Boolean).join(" ");

/** Ours in a clone; npm's own where softverbs is installed as a dependency. */
function findNodeGyp() {
  try {
    return createRequire(import.meta.url).resolve("node-gyp/bin/node-gyp.js");
  } catch {
    if (process.env.npm_config_node_gyp) return process.env.npm_config_node_gyp;
    throw new Error("node-gyp was not found; run `npm ci` in a clone, or else `npm rebuild softverbs`");
  }
}

/** Most installations of Node carry their headers, which saves node-gyp a download. */
function headerOptions() {
  const prefix = dirname(dirname(process.execPath));
  return existsSync(join(prefix, "include", "node", "common.gypi")) ? [`--nodedir=${prefix}`] : [];
}

function make() {
  if (process.platform !== "linux") throw new Error("the addon is for Linux only");
  report("compiling the addon");
  const args = [findNodeGyp(), "configure", "build", "--jobs=max", "--loglevel=error", ...headerOptions()];
  run("the addon did not build; it needs a C and C++ compiler, make and Python 3", process.execPath, args, { CFLAGS });
}

try {
  await makeIfStale({
    name: "native",
    inputs: ["binding.gyp", "native"],
    settings: `${process.platform} ${process.arch} ${CFLAGS}`,
    output: "build/Release/softverbs.node",
    make,
  });
} catch (error) {
  report(error.message);
  // The package is of use without the addon, so its installation goes on.
  if (process.env.npm_lifecycle_event === "install") report("installed without the addon, which RoCE over UDP needs");
  else process.exitCode = 1;
}
