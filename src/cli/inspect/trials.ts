// The experiments of `softverbs doctor`. Each throws if it fails, and none leaves loopback.
import { spawnSync } from "node:child_process";
import { randomFillSync } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { closeSync, openSync, readFileSync, readSync, writeSync } from "node:fs";
import { isIPv6 } from "node:net";
import {
  Completions,
  type Connection,
  connect,
  type Device,
  listen,
  type MemoryRegion,
  openDevice,
  WcStatus,
} from "../../index.js";

const PATIENCE_MS = 20_000;
export const TRANSFER_SIZE = 2 ** 20;

/** Binds a UDP socket, and sends it a datagram from itself. */
export async function tryUdp(address: string, port: number): Promise<void> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const socket = createSocket(isIPv6(address) ? "udp6" : "udp4");
  try {
    await once(socket.bind(port, address), "listening", { signal });
    socket.send("?", socket.address().port, address, (error) => error && socket.emit("error", error));
    await once(socket, "message", { signal });
  } finally {
    socket.close();
  }
}

function checkArrival(from: MemoryRegion, to: MemoryRegion): void {
  if (Buffer.compare(from.bytes, to.bytes) !== 0) throw new Error("the bytes that arrived are not those sent");
}

function createEnd(device: Device) {
  const pd = device.allocPd();
  const cq = device.createCq();
  return { cq, mr: pd.alloc(TRANSFER_SIZE, { remoteWrite: true }), qp: pd.createQp({ sendCq: cq, recvCq: cq }) };
}

/** Returns the fast paths that are still on afterwards: a device gives up one that the kernel refuses. */
export async function tryTransfer(): Promise<readonly string[]> {
  await using sender = await openDevice();
  await using receiver = await openDevice();
  const [from, to] = [createEnd(sender), createEnd(receiver)];
  from.qp.connect(to.qp.endpoint);
  to.qp.connect(from.qp.endpoint);
  randomFillSync(from.mr.bytes);
  from.qp.postWrite(1, from.mr, 0, TRANSFER_SIZE, to.mr.remote, 0);
  const completions = new Completions(1);
  const signal = AbortSignal.timeout(PATIENCE_MS);
  while (from.cq.poll(completions) === 0) await from.cq.ready({ signal });
  if (completions.status(0) !== WcStatus.success) throw completions.toError(0);
  checkArrival(from.mr, to.mr);
  return sender.queryPort().fastPaths;
}

/** Has one end of an iWARP connection READ the other's memory. */
export async function tryIwarpTransfer(): Promise<void> {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  await using listener = await listen("iwarp://127.0.0.1:0", { signal });
  const accept = async (): Promise<Connection> => {
    for await (const request of listener) return await request.accept({ signal });
    throw signal.reason;
  };
  await using device = await openDevice({ transport: "iwarp" });
  const [client, accepted] = await Promise.all([connect(listener.url, { device, signal }), accept()]);
  await using server = accepted;
  const from = server.pd.alloc(TRANSFER_SIZE, { remoteRead: true });
  const to = client.pd.alloc(TRANSFER_SIZE);
  randomFillSync(from.bytes);
  await client.read(to, from.remote, { signal });
  checkArrival(from, to);
}

/** Returns what the program printed. */
export function tryProgram(
  file: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv = {},
): { stdout: string; stderr: string } {
  const result = spawnSync(file, args, {
    env: { ...process.env, ...env },
    encoding: "utf8",
    timeout: PATIENCE_MS,
  });
  if (result.error !== undefined) throw result.error;
  if (result.status !== 0) throw new Error(result.stderr.trim() || `it ended with ${result.signal ?? result.status}`);
  return result;
}

/** The dynamic linker only complains of a library that it cannot preload. */
export function tryLoading(library: string): void {
  const { stderr } = tryProgram("/bin/sh", ["-c", ":"], { LD_PRELOAD: library });
  if (stderr.includes(library)) throw new Error(`${library} cannot be loaded`);
}

/** Reads and rewrites the deepest byte of our own stack, where nothing is kept. */
export function tryProcessMemory(): void {
  const address = Number.parseInt(/^.*\[stack\]$/m.exec(readFileSync("/proc/self/maps", "utf8"))?.[0] ?? "", 16);
  const fd = openSync("/proc/self/mem", "r+");
  try {
    const byte = new Uint8Array(1);
    readSync(fd, byte, 0, 1, address);
    writeSync(fd, byte, 0, 1, address);
  } finally {
    closeSync(fd);
  }
}
