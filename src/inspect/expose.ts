import { accessSync, constants, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { checkOptionNames, invalidArgument } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import { parentFolders } from "../base/parent-folders.js";
import type { Device } from "../verbs/device.js";
import { InspectionSocket, Prefix } from "./sockets.js";

/** For `exposeDevice`. */
export interface ExposeOptions {
  /** What listings call the device: "softverbs" by default. */
  readonly name?: string;
  /** Also lets other users list its resources and counters, without keys or addresses. */
  readonly listable?: boolean;
}

/** Ends by `close()`, by `using`, or with its device. */
export interface Exposure extends Disposable {
  close(): void;
}

export function checkName(name = "softverbs"): string {
  if (typeof name === "string" && name.length > 0 && name.length < 64) return name;
  throw invalidArgument("name", "1 to 63 characters", name);
}

/** Calls `end` once: when the result is closed, or the device. */
export function whileOpen(device: Device, end: () => void): Exposure {
  function close(): void {
    if (device.closers.delete(close)) end();
  }
  device.closers.add(close);
  if (device.closed) close();
  return { close, [Symbol.dispose]: close };
}

function isWritable(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Lets `softverbs res` and `softverbs stat` find the device. This does not keep Node running. */
export async function exposeDevice(device: Device, options: ExposeOptions = {}): Promise<Exposure> {
  checkOptionNames("exposeDevice's options", options, ["name", "listable"]);
  const inspected = { name: checkName(options.name), provider: device.provider };
  const parent = parentFolders().find(isWritable);
  if (parent === undefined) {
    throw new RdmaError(
      "ERR_RDMA_SYSTEM",
      "There is no place for the device's socket; set TMPDIR to a folder of yours",
    );
  }
  const folder = mkdtempSync(join(parent, Prefix.libraryFolder));
  const sockets = [new InspectionSocket(folder, "owner", inspected)];
  if (options.listable === true) sockets.push(new InspectionSocket(folder, "others", inspected));
  function remove(): void {
    process.off("exit", remove);
    for (const socket of sockets) socket.close();
    rmSync(folder, { recursive: true, force: true });
  }
  process.on("exit", remove);
  try {
    await Promise.all(sockets.map((socket) => socket.ready));
  } catch (cause) {
    remove();
    throw new RdmaError("ERR_RDMA_SYSTEM", `Cannot listen in ${folder}: ${(cause as Error).message}`, { cause });
  }
  return whileOpen(device, remove);
}
