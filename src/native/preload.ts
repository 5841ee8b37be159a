import { fileURLToPath } from "node:url";

/** Where the build puts the library that `softverbs run` preloads. It may not have been built. */
export function preloadPath(): string {
  return fileURLToPath(new URL("../../build/Release/softverbs-preload.so", import.meta.url));
}
