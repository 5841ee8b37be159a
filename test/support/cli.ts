import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export interface CliResult {
  readonly status: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

/** Starts the built `softverbs` command. It is killed, if need be, when the test ends. */
export function startCli(...args: string[]) {
  const child = spawn(process.execPath, [CLI, ...args], { stdio: ["ignore", "pipe", "pipe"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const result: Promise<CliResult> = once(child, "close").then(([status]) => ({ status, ...output }));

  /** Resolves once the stream's text so far matches, and rejects if the command ends first. */
  async function waitFor(pattern: RegExp, name: "stdout" | "stderr" = "stderr"): Promise<RegExpExecArray> {
    for (let ended = false; ; ) {
      const match = pattern.exec(output[name]);
      if (match !== null) return match;
      if (ended) throw new Error(`softverbs ${args.join(" ")} ended without printing ${pattern}:\n${output.stderr}`);
      ended = await Promise.race([once(child[name], "data").then(() => false), result.then(() => true)]);
    }
  }

  return { child, result, waitFor };
}

/** Runs the built `softverbs` command to its end. */
export function runCli(...args: string[]): Promise<CliResult> {
  return startCli(...args).result;
}
