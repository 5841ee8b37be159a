import { readdirSync, readlinkSync } from "node:fs";

function openFiles(): Map<number, string> {
  const files = new Map<number, string>();
  for (const name of readdirSync("/proc/self/fd")) {
    try {
      files.set(Number(name), readlinkSync(`/proc/self/fd/${name}`));
    } catch {
      // It was the listing's own.
    }
  }
  return files;
}

/**
 * The fds above stderr that this process was given, such as make's job server or a shell's `<(...)`. Node marks them
 * close-on-exec like its own, so they are told apart by what Node opens: first an epoll, at the lowest free number,
 * and after that only anonymous inodes and both ends of pipes. Call it before opening anything.
 */
export function inheritedFds(): number[] {
  const files = [...openFiles()].filter(([fd]) => fd > 2);
  const isAnonymous = (target: string): boolean => target.startsWith("anon_inode:");
  const nodesFirst = Math.min(...files.filter(([, target]) => target === "anon_inode:[eventpoll]").map(([fd]) => fd));
  const later = files.filter(([fd]) => fd >= nodesFirst).map(([, target]) => target);
  const isWholePipe = (target: string): boolean =>
    target.startsWith("pipe:") && later.indexOf(target) !== later.lastIndexOf(target);
  return files
    .filter(([fd, target]) => fd < nodesFirst || !(isAnonymous(target) || isWholePipe(target)))
    .map(([fd]) => fd);
}
