import { constants } from "node:os";
import { requireAddon } from "./addon.js";

/** Waits for an exclusive flock, which lasts until `fd` is closed or the process dies. */
export function lockFile(fd: number): void {
  requireAddon("softverbs run").lockFile(fd);
}

/** From now on, the listeners that `signal` already has hear it only from a process, and not from a terminal's keys. */
export function ignoreFromTerminal(signal: NodeJS.Signals): void {
  requireAddon("softverbs run").ignoreFromTerminal(constants.signals[signal]);
}

/** Puts this process in a group of its own, out of reach of what is sent to its parent's, but in the same session. */
export function leaveProcessGroup(): void {
  requireAddon("softverbs run").leaveProcessGroup();
}
