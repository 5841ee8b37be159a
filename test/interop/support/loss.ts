import { execFileSync } from "node:child_process";
import { onTestFinished } from "vitest";
import { host } from "./lab.js";

const TRAFFIC = { roce: "udp dport 4791", iwarp: "meta l4proto tcp" };
type Transport = keyof typeof TRAFFIC;

const CM_ATTRIBUTES = { REQ: 0x10, REJ: 0x12, REP: 0x13, RTU: 0x14, DREQ: 0x15, DREP: 0x16 };
export type CmMessage = keyof typeof CM_ATTRIBUTES;

/** An nftables match. In bits from the UDP header lie the BTH's destination QP and the MAD's attribute. */
export function every(message: CmMessage): string {
  return `@th,104,24 1 @th,352,16 ${CM_ATTRIBUTES[message]}`;
}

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
