// Many connections at once. Each resolves to how many reached the listener, and leaves them open.
import { once, setMaxListeners } from "node:events";
import { connect as connectTcp } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, openDevice } from "softverbs";

/** On a starved machine, the connects that are left by then are withdrawn. */
const LONGEST_FLOOD_MS = 15_000;
const SMALL = { receiveDepth: 1, sendDepth: 1, maxMessageSize: 64 };

function connectMany(device, url, size, patience) {
  const signal = AbortSignal.timeout(LONGEST_FLOOD_MS);
  setMaxListeners(size, signal);
  const options = { ...SMALL, device, signal, privateData: Uint8Array.of(patience) };
  return Promise.allSettled(Array.from({ length: size }, () => connect(url, options)));
}

export async function floodWhole(device, url, size, patience) {
  const outcomes = await connectMany(device, url, size, patience);
  return outcomes.filter(({ status }) => status === "fulfilled").length;
}

/** Sends REQs, and hears none of the REPs. */
async function floodDeaf(url, size, patience) {
  const device = await openDevice();
  const replies = device.faults.add({ action: "drop", direction: "receive" });
  let over = false;
  void connectMany(device, url, size, patience).then(() => {
    over = true;
  });
  while (replies.hits < size && !over) await sleep(20);
  return Math.min(replies.hits, size);
}

/** Opens TCP connections that send nothing, part of an MPA request, or a request and nothing after it. */
async function floodMute(url, size, patience) {
  const { hostname, port } = new URL(url);
  const request = Buffer.from([...Buffer.from("MPA ID Req Frame"), 0x40, 1, 0, 1, patience]);
  const open = (_, i) => {
    const socket = connectTcp(Number(port), hostname).on("error", () => {});
    socket.write(request.subarray(0, [0, 10, request.length][i % 3]));
    return once(socket, "connect");
  };
  const outcomes = await Promise.allSettled(Array.from({ length: size }, open));
  return outcomes.filter(({ status }) => status === "fulfilled").length;
}

export function floodHalfOpen(url, size, patience) {
  return (url.startsWith("iwarp:") ? floodMute : floodDeaf)(url, size, patience);
}
