import { createRequire } from "node:module";
import { dirname, join } from "node:path";

// By its own name, since the build moves this code to another depth.
const require = createRequire(import.meta.url);
const MANIFEST = require.resolve("softverbs/package.json");

export const manifest: { readonly version: string; readonly description: string } = require(MANIFEST);

/** Where a file of this package is. */
export function packagePath(path: string): string {
  return join(dirname(MANIFEST), path);
}
