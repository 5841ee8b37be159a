import { createSocket } from "node:dgram";
import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { eventually, host, IPV4 } from "./lab.js";
import { scratchPath } from "./paths.js";

const OUR_MAC = "02:77:00:00:00:01";
const DISCARD_PORT = 9;
const END_MARK = "the capture ends here";

/** tshark guesses at what a payload holds, and calls random bytes a malformed packet of one of these. */
const PAYLOAD_PROTOCOLS = [
  "fcoib",
  "infiniband.eoib",
  "infiniband_sdp",
  "iser",
  "lnet",
  "nvme-rdma",
  "rpcordma",
  "smb_direct",
  "smc",
];

/** Records the packets on the lab's link that match a tcpdump filter, until `stop`. */
export async function record(filter: string, snapLength: number) {
  const path = scratchPath("pcap");
  const options = [
    "-Z",
    "root",
    "-i",
    "lab-tap1",
    "--immediate-mode",
    "-B",
    "32768",
    "-s",
    `${snapLength}`,
    "-Uw",
    path,
  ];
  const tcpdump = host("tcpdump", ...options, `(${filter}) or udp port ${DISCARD_PORT}`);
  await tcpdump.says(/listening on/);

  /** tcpdump abandons what it has not yet read, so wait until one last packet is in the file. */
  async function stop(): Promise<void> {
    const socket = createSocket("udp4");
    socket.send(END_MARK, DISCARD_PORT, IPV4.linux, () => socket.close());
    await eventually(() => expect(readFileSync(path).includes(END_MARK)).toBe(true));
    tcpdump.child.kill("SIGINT");
    await tcpdump.succeeds();
  }

  return { path, stop };
}

/** Records the RoCE packets on the lab's link. */
export async function startCapture() {
  const { path, stop } = await record("udp port 4791", 4300);

  /** tshark's summary lines for those of our packets that match a display filter. */
  async function ours(filter: string): Promise<string[]> {
    const lines = await host(
      "tshark",
      ...PAYLOAD_PROTOCOLS.flatMap((name) => ["--disable-protocol", name]),
      ...["--disable-heuristic", "eth_over_ib"],
      ...["-r", path, "-o", 'gui.column.format:"Info","%i"'],
      ...["-Y", `eth.src == ${OUR_MAC} && udp.dstport == 4791 && (${filter})`],
    ).succeeds();
    return lines.split("\n").filter((line) => line !== "");
  }

  /** Ends the capture, and gives tshark's view of what softverbs sent: its complaints, and each kind of packet. */
  async function dissect(): Promise<{ complaints: string[]; kinds: string[] }> {
    await stop();
    const complaints = await ours("!infiniband || _ws.malformed || _ws.expert.severity >= warning");
    const kinds = (await ours("infiniband")).map((line) => line.replace(/QP=.*/, "").trim());
    return { complaints, kinds: [...new Set(kinds)].sort() };
  }

  return { dissect };
}
