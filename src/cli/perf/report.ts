import humanFormat from "human-format";
import type { PathMtu } from "../../index.js";
import { formatCount, formatSize } from "../output.js";
import type { Measurement } from "./messages.js";
import type { Rig } from "./rig.js";
import { isPingPong, type Operation } from "./terms.js";

export interface Party {
  readonly address: string;
  readonly pid: number;
}

/** What `--json` prints. */
export interface Report extends Measurement {
  readonly op: Operation;
  readonly size: number;
  readonly qps: number;
  /** The most messages that were in flight, over all QPs. */
  readonly inFlight: number;
  readonly mtu: PathMtu | undefined;
  readonly bytesPerSecond: number;
  readonly messagesPerSecond: number;
  /** Packets sent again, by both ends together. */
  readonly retransmits: number;
  readonly verified: boolean;
  readonly client: Party;
  readonly server: Party;
}

const NAMES: Record<Operation, string> = {
  write: "RDMA WRITE",
  read: "RDMA READ",
  send: "SEND",
  atomic: "Atomic fetch-and-add",
};

export function createReport(
  rig: Rig,
  measurement: Measurement,
  rest: Pick<Report, "retransmits" | "client" | "server">,
): Report {
  const { op, size, qps, verify } = rig.terms;
  const messagesPerSecond = measurement.messages / measurement.seconds;
  return {
    op,
    size,
    qps,
    inFlight: Math.min(rig.plan.window, measurement.messages),
    mtu: rig.qps[0].query().pathMtu,
    bytesPerSecond: messagesPerSecond * size,
    messagesPerSecond,
    ...measurement,
    verified: verify,
    ...rest,
  };
}

export function formatBandwidth(bytesPerSecond: number): string {
  return humanFormat(Math.round(bytesPerSecond), { unit: "B/s" });
}

function formatParty({ address, pid }: Party): string {
  return `process ${pid} at ${address}`;
}

function speedRows({ op, bytesPerSecond, messagesPerSecond, latencyMicros }: Report): string[][] {
  if (latencyMicros === undefined) {
    const bits = humanFormat(Math.round(8 * bytesPerSecond), { unit: "bit/s", maxDecimals: 1 });
    const rate = messagesPerSecond.toLocaleString("en-US", { maximumFractionDigits: messagesPerSecond < 100 ? 2 : 0 });
    return [
      ["Bandwidth", `${formatBandwidth(bytesPerSecond)} (${bits})`],
      ["Rate", `${rate} messages/s`],
    ];
  }
  const { p50, p99 } = latencyMicros;
  const trip = isPingPong({ op, latency: true }) ? "half a round trip" : "a round trip";
  return [["Latency", `${p50.toFixed(2)} µs p50, ${p99.toFixed(2)} µs p99, for ${trip}`]];
}

export function formatReport(report: Report): string {
  const { op, size, qps, inFlight, mtu, messages, seconds } = report;
  const time = humanFormat(seconds, { unit: "s", ...(seconds >= 1 && { prefix: "" }) });
  const rows = [
    ["Client", formatParty(report.client)],
    ["Server", formatParty(report.server)],
    ["Setup", `${formatCount(qps, "queue pair")}, ${formatCount(inFlight, "message")} in flight, MTU ${mtu}`],
    ["Moved", `${formatCount(messages, "message")} of ${formatSize(size)} in ${time}`],
    ...speedRows(report),
    ["Retransmits", formatCount(report.retransmits, "packet")],
    ["Verified", report.verified ? "yes, every byte" : "no (--verify checks every byte)"],
  ];
  return [`${NAMES[op]} over RoCEv2`, "", ...rows.map(([label, value]) => `  ${label.padEnd(13)}${value}`)].join("\n");
}
