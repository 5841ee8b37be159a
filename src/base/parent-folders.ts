import { tmpdir } from "node:os";
import { resolve } from "node:path";

/** Where devices' folders are. /tmp comes first, so that terminals with different environments meet. */
export function parentFolders(): string[] {
  return [...new Set(["/tmp", "/dev/shm", resolve(tmpdir())])];
}
