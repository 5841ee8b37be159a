import { createInterface } from "node:readline";
import { guest } from "./lab.js";
import { PEER } from "./paths.js";

export type PeerArguments = Record<string, string | number | bigint | undefined>;

/** Starts the program of ../peer in the guest. Gives a function that runs one command and returns its reply. */
export function startPeer(device = "rxe0") {
  const { child, result } = guest(PEER, device);
  const replies = createInterface({ input: child.stdout })[Symbol.asyncIterator]();

  return async (command: string, args: PeerArguments = {}): Promise<Record<string, string>> => {
    const words = Object.entries(args).flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`));
    child.stdin.write(`${command} ${words.join(" ")}\n`);
    const { done, value } = await replies.next();
    if (done) throw new Error(`Linux's peer ended: ${(await result).stderr}`);
    return Object.fromEntries(value.split(" ").flatMap((word: string) => (word === "" ? [] : [word.split("=")])));
  };
}
