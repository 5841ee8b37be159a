import { closeSync, fstatSync, readlinkSync, statSync } from "node:fs";
import type { Memory } from "../core/memory.js";
import { requireAddon } from "../native/addon.js";
import { isDisabled } from "../native/fast-paths.js";

/** Part of another process's address space. Nothing is pinned: a copy finds whatever is mapped there by then. */
export class ProcessMemory implements Memory {
  readonly backing = "process";
  readonly trouble = undefined;
  readonly #native = requireAddon("Reaching another process's memory");

  constructor(
    private readonly space: AddressSpace,
    readonly address: number,
    readonly length: number,
  ) {
    space.users++;
  }

  read(into: Uint8Array, pieces: Float64Array, count: number): boolean {
    return this.#native.copyWithProcess(this.space.fd, this.space.pid, this.address, false, into, pieces, count);
  }

  write(from: Uint8Array, pieces: Float64Array, count: number): boolean {
    return this.#native.copyWithProcess(this.space.fd, this.space.pid, this.address, true, from, pieces, count);
  }

  release(): void {
    if (--this.space.users === 0) this.space.close();
  }
}

interface AddressSpace {
  readonly fd: number;
  /** 0 if only the fd is to be used. */
  readonly pid: number;
  users: number;
  close(): void;
}

/** Whose memory file `fd` is, by the kernel's word and in our pid namespace; or 0. A client only claims its pid. */
function ownerOf(fd: number): number {
  try {
    const path = readlinkSync(`/proc/self/fd/${fd}`);
    const [named, opened] = [statSync(path), fstatSync(fd)];
    const isOurs =
      named.dev === opened.dev && named.ino === opened.ino && readlinkSync("/proc/self") === String(process.pid);
    return isOurs ? Number(/^\/proc\/(\d+)\/task\/\d+\/mem$/.exec(path)?.[1] ?? 0) : 0;
  } catch {
    return 0;
  }
}

/** It asks once: where Yama or an LSM refuses, each try would cost two system calls and a line in the kernel's log. */
function usablePid(fd: number): number {
  const pid = isDisabled("process_vm") ? 0 : ownerOf(fd);
  return pid !== 0 && requireAddon("Reaching another process's memory").mayCopyByPid(pid) ? pid : 0;
}

/** The processes that have registered memory through one context: a forked child may use its parent's. */
export class AddressSpaces {
  readonly #byPid = new Map<number, AddressSpace>();

  /** @param takeFd Gives the process's /proc/self/mem, if none is held yet. */
  memoryAt(pid: number, takeFd: () => number, address: number, length: number): ProcessMemory {
    return new ProcessMemory(this.#byPid.get(pid) ?? this.#add(pid, takeFd()), address, length);
  }

  #add(pid: number, fd: number): AddressSpace {
    const close = (): void => {
      this.#byPid.delete(pid);
      closeSync(fd);
    };
    const space = { fd, pid: usablePid(fd), users: 0, close };
    this.#byPid.set(pid, space);
    return space;
  }
}
