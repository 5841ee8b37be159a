/** The one folder that both sides can write, under the same path. The guest may not see the clone at all. */
export const SHARE = `/tmp/lab-share-${process.env.LAB_NS}`;

/** The program built from ../peer. */
export const PEER = `${SHARE}/peer`;

/** A copy of the built package, which any user on either side can run. */
export const STAGED_PACKAGE = `${SHARE}/softverbs`;
export const STAGED_CLI = `${STAGED_PACKAGE}/dist/cli/main.js`;

/** A path in the shared folder that nothing else uses. */
export function scratchPath(extension: string): string {
  return `${SHARE}/${crypto.randomUUID()}.${extension}`;
}
