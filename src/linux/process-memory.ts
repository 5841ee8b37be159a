import { closeSync } from "node:fs";
import type { Memory } from "../core/memory.js";
import { requireAddon } from "../native/addon.js";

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
    return this.#native.copyWithProcess(this.space.fd, this.address, false, into, pieces, count);
  }

  write(from: Uint8Array, pieces: Float64Array, count: number): boolean {
    return this.#native.copyWithProcess(this.space.fd, this.address, true, from, pieces, count);
  }

  release(): void {
    if (--this.space.users === 0) this.space.close();
  }
}

interface AddressSpace {
  readonly fd: number;
  users: number;
  close(): void;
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
    const space = { fd, users: 0, close };
    this.#byPid.set(pid, space);
    return space;
  }
}
