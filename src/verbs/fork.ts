/** `ibv_fork_status`. */
export type ForkStatus = "disabled" | "enabled" | "unneeded";

/**
 * `ibv_is_fork_initialized`. Nothing like `ibv_fork_init` is needed: no page is pinned, and the device reaches memory
 * through the process's own page tables, so it follows the parent's copy of a page that a fork has split.
 */
export function forkStatus(): ForkStatus {
  return "unneeded";
}
