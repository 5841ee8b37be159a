// Compiles the addon and the preload library.
import fs from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { inRoot, makeIfStale, report, run } from "./build-steps.js";

const { CC = "cc", CFLAGS = "", LDFLAGS = "" } = process.env;

const ADDON = "softverbs.node";
export const PRELOAD = "softverbs-preload.so";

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
  return fs.existsSync(join(prefix, "include", "node", "common.gypi")) ? [`--nodedir=${prefix}`] : [];
}

export function compileNative(cflags = CFLAGS) {
  report("compiling the addon");
  const args = [findNodeGyp(), "configure", "build", "--jobs=max", "--loglevel=error", ...headerOptions()];
  // node-gyp would link with the C++ compiler, which nothing else needs.
  const env = { CFLAGS: cflags, LINK: CC };
  run("the addon did not build; it needs a C compiler, make and Python 3", process.execPath, args, env);
}

/** For a clone, whose prebuilds are copies of the last build and must not outlast it. */
export function updateNative({ strict }) {
  const cflags = strict ? `${CFLAGS} -Werror` : CFLAGS;
  return makeIfStale({
    name: "native",
    inputs: ["binding.gyp", "native"],
    settings: [process.arch, CC, cflags, LDFLAGS].join("\0"),
    output: `build/Release/${ADDON}`,
    make() {
      fs.rmSync(inRoot("prebuilds"), { recursive: true, force: true });
      compileNative(cflags);
    },
  });
}

/** Copies the build into what is packed, under the names by which node-gyp-build chooses. */
export function stagePrebuilds() {
  const folder = inRoot("prebuilds", `${process.platform}-${process.arch}`);
  const libc = process.report.getReport().header.glibcVersionRuntime ? "glibc" : "musl";
  fs.mkdirSync(folder, { recursive: true });
  fs.copyFileSync(inRoot("build/Release", ADDON), join(folder, `softverbs.${libc}.node`));
  fs.copyFileSync(inRoot("build/Release", PRELOAD), join(folder, PRELOAD));
}
