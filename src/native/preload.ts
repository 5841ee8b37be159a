import { packagePath } from "../base/package.js";

/** Where the build puts the library that `softverbs run` preloads. It may not have been built. */
export function preloadPath(): string {
  return packagePath("build/Release/softverbs-preload.so");
}
