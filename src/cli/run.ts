import { existsSync, realpathSync, statSync, writeSync } from "node:fs";
import { constants } from "node:os";
import { resolve } from "node:path";
import { type Command, InvalidArgumentError } from "commander";
import { printable } from "../base/printable.js";
import { DEVICE_NAME } from "../linux/daemon/control.js";
import { inheritedFds } from "../linux/run/inherited-fds.js";
import { placesOf } from "../linux/run/search-path.js";
import { addDeviceFlags, type DeviceFlags, toDeviceOptions } from "./device-flags.js";

/** As in a shell. */
const NOT_EXECUTABLE = 126;
const NOT_FOUND = 127;
const SIGNALLED = 128;

const STDERR = 2;

interface RunFlags extends DeviceFlags {
  readonly name: string;
  readonly check?: boolean;
  readonly listable?: boolean;
  readonly private?: boolean;
  readonly quiet?: boolean;
}

function parseName(text: string): string {
  if (DEVICE_NAME.test(text)) return text;
  throw new InvalidArgumentError("Give up to 63 letters, digits, dots, dashes and underscores, such as mlx5_0.");
}

/** The daemon writes it: from another folder, with other fds, and with no time to wait for the reader of a pipe. */
function capturePath(path: string): string {
  const file = statSync(path, { throwIfNoEntry: false });
  if (file === undefined) return resolve(path);
  if (file.isFile()) return realpathSync(path);
  throw new Error(`Cannot write the capture to ${JSON.stringify(path)}: under run, --pcap takes a regular file`);
}

function say(text: string): void {
  try {
    writeSync(STDERR, `softverbs: ${printable(text)}\n`);
  } catch {
    // A closed stderr is no reason to disturb the command.
  }
}

function reportFailureToStart(file: string, error: NodeJS.ErrnoException): number {
  // A folder in PATH that we may not enter turns ENOENT into EACCES.
  const isMissing = error.code === "ENOENT" || file === "" || !placesOf(file).some((path) => existsSync(path));
  say(`${file}: ${isMissing ? "command not found" : `cannot be executed (${error.code})`}`);
  return isMissing ? NOT_FOUND : NOT_EXECUTABLE;
}

/** Our parent should see what it would have seen of the command: a shell ends a loop only on a death by SIGINT. */
function dieOf(signal: NodeJS.Signals): void {
  process.exitCode = SIGNALLED + constants.signals[signal];
  // Removing the last listener restores the default action, also of the signals that Node ignores or handles.
  if (signal !== "SIGKILL") process.on(signal, () => {}).removeAllListeners(signal);
  process.kill(process.pid, signal);
}

async function run(argv: string[], flags: RunFlags, command: Command): Promise<void> {
  if (flags.device !== undefined) {
    command.error("run makes a device, which --name names; to use one of the system's, start the command without run");
  }
  if (flags.transport === "iwarp") {
    command.error("run's device is RoCEv2 only; for iWARP use perf, ping or the library, or Linux's siw");
  }
  const fds = inheritedFds();
  const { launch } = await import("../linux/run/launch.js");
  const { address, socketBufferSize, faults, pcap } = toDeviceOptions(flags, command);
  const settings = {
    name: flags.name,
    quiet: flags.quiet ?? false,
    device: { address, socketBufferSize, private: flags.private },
    check: flags.check,
    listable: flags.listable,
    faults,
    pcap: pcap === undefined ? undefined : capturePath(pcap),
  };
  const outcome = await launch(argv, fds, settings, say);
  if ("signal" in outcome) dieOf(outcome.signal);
  else process.exitCode = "status" in outcome ? outcome.status : reportFailureToStart(argv[0], outcome.error);
}

export function addRunCommand(program: Command): void {
  const command = program
    .command("run")
    .summary("give an unmodified RDMA program a device")
    .description(
      "Run a command with a RoCEv2 device that it and its children find through stock libibverbs and librdmacm. " +
        "Runs of one user share the device, so a server under one reaches a client under another.",
    )
    .usage("[options] -- <command...>")
    .argument("<command...>", "the command and its arguments")
    .option("--name <name>", "what programs call the device", parseName, "rxe0")
    .option("--check", "find bugs that pass by luck, such as a send buffer reused too soon, and fail if there are any")
    .option("--listable", "let other users list its resources and counters, without keys or addresses")
    .option("--private", "share the device with no other run")
    .option("--quiet", "print no warnings or explanations")
    .passThroughOptions()
    .action(run);
  addDeviceFlags(command, ["transport", "device"]);
}
