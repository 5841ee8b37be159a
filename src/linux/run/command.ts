import { type ChildProcess, spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { ignoreFromTerminal } from "../../native/process.js";
import { Variable } from "../protocol.js";

/** The command is in our process group, so a terminal sends it these itself. */
const KEYBOARD_SIGNALS = ["SIGINT", "SIGQUIT"] as const;
const FORWARDED_SIGNALS = [...KEYBOARD_SIGNALS, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGALRM"] as const;

export type Outcome = { readonly status: number } | { readonly signal: NodeJS.Signals } | { readonly error: Error };

/** The user's command, with this process's files and signals. */
export class Command {
  readonly outcome: Promise<Outcome>;
  #child: ChildProcess | undefined;

  constructor(
    [file, ...args]: readonly string[],
    private readonly env: NodeJS.ProcessEnv,
    fds: readonly number[],
  ) {
    const forward = (signal: NodeJS.Signals): void => void this.#child?.kill(signal);
    for (const signal of FORWARDED_SIGNALS) process.on(signal, forward);
    for (const signal of KEYBOARD_SIGNALS) ignoreFromTerminal(signal);
    const stdio = Array.from({ length: Math.max(2, ...fds) + 1 }, (_, fd) =>
      fd <= 2 || fds.includes(fd) ? fd : "ignore",
    );
    this.outcome = new Promise<Outcome>((resolve, reject) => {
      this.#child = spawn(file, args, { env, stdio })
        .on("error", reject)
        .on("exit", (status, signal) => resolve(signal === null ? { status: status ?? 1 } : { signal }));
    }).catch((error: Error) => ({ error }));
  }

  /** Signals the command, and those of `pids` that are still among its descendants. */
  kill(signal: NodeJS.Signals, pids: Iterable<number>): void {
    for (const pid of pids) {
      try {
        const environment = readFileSync(`/proc/${pid}/environ`, "latin1").split("\0");
        if (pid !== this.#child?.pid && environment.includes(`${Variable.run}=${this.env[Variable.run]}`)) {
          process.kill(pid, signal);
        }
      } catch {
        // It has ended.
      }
    }
    this.#child?.kill(signal);
  }
}
