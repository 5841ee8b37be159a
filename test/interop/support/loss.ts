import { execFileSync } from "node:child_process";
import { onTestFinished } from "vitest";
import { host } from "./lab.js";

const TRAFFIC = { roce: "udp dport 4791", iwarp: "meta l4proto tcp" };
type Transport = keyof typeof TRAFFIC;

/** Drops the transport's packets that match these nftables expressions, until the test ends. */
export async function dropPackets(
  { fromLinux, toLinux }: { fromLinux?: string; toLinux?: string },
  transport: Transport = "roce",
) {
  const chain = (hook: string, match?: string) => `chain ${hook} {
    type filter hook ${hook} priority 0
    ${match === undefined ? "" : `${TRAFFIC[transport]} ${match} counter drop`}
  }`;
  await host("nft", `table bridge loss {\n${chain("input", fromLinux)}\n${chain("output", toLinux)}\n}`).succeeds();
  onTestFinished(() => void execFileSync("nft", ["delete table bridge loss"]));

  async function droppedAt(hook: string): Promise<number> {
    const listing = await host("nft", `list chain bridge loss ${hook}`).succeeds();
    return Number(/counter packets (\d+)/.exec(listing)?.[1] ?? 0);
  }

  return { dropped: async () => ({ fromLinux: await droppedAt("input"), toLinux: await droppedAt("output") }) };
}

/** Drops that share of the packets in each direction, at random. */
export function losePackets(percent: number) {
  const match = `numgen random mod 100 < ${percent}`;
  return dropPackets({ fromLinux: match, toLinux: match });
}
