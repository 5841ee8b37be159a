import { systemForkStatus } from "../providers/system/library.js";

/** `ibv_fork_status`. */
export type ForkStatus = "disabled" | "enabled" | "unneeded";

/**
 * `ibv_is_fork_initialized`. Our devices need nothing like `ibv_fork_init`: they pin no page, and reach memory
 * through the process's own page tables, so they follow the parent's copy of a page that a fork has split.
 * It is "enabled" once a system device has been opened on a kernel that needs it.
 */
export function forkStatus(): ForkStatus {
  return systemForkStatus() ?? "unneeded";
}
