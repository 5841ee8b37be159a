import { fileURLToPath } from "node:url";
import { hasTools, runPrefix, scratchFolder, startProgram } from "../support/run.js";

const CLUSTER = fileURLToPath(new URL("cluster", import.meta.url));

export const hasClusterTools = () => hasTools("ip", "unshare", "rdma");

/** `softverbs run` with these flags, as text for a shell. */
export function softverbsRun(...flags: string[]): string {
  return runPrefix({ shared: true, flags })
    .map((word) => `'${word}'`)
    .join(" ");
}

/** Runs a script on host1 of a new cluster, with `folder` as its home. The file `cluster` says what that is. */
export async function onCluster(script: string, skip: (note: string) => never, folder = scratchFolder()) {
  const probe = await startProgram(["unshare", "--map-current-user", "--net", "true"]).result;
  if (probe.status !== 0 && !process.env.CI) skip("needs user namespaces");
  return startProgram([CLUSTER, script], { cwd: folder, env: { HOME: folder }, input: "" }).result;
}
