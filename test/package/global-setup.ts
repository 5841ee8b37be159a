import { execFileSync } from "node:child_process";
import { chmodSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestProject } from "vitest/node";

declare module "vitest" {
  interface ProvidedContext {
    tarball: string;
    scratch: string;
  }
}

/** Packs this tree once, for all the tests. */
export default function setup(project: TestProject): () => void {
  const folder = mkdtempSync(join(tmpdir(), "softverbs-package-"));
  chmodSync(folder, 0o777);
  execFileSync("npm", ["pack", "--loglevel=error", "--pack-destination", folder], { cwd: project.config.root });
  project.provide("tarball", join(folder, readdirSync(folder)[0]));
  project.provide("scratch", folder);
  return () => rmSync(folder, { recursive: true, force: true });
}
