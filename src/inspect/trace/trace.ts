import { formatCount } from "../../base/plural.js";
import type { Frame } from "../../wire/capture-frame.js";
import { CaptureReader } from "../../wire/capture-reader.js";
import { IpPacket, IpProtocol, isKnownLinkType } from "../../wire/link-layer.js";
import { MAX_CONNECTIONS } from "./directory.js";
import { listFindings, type Report, reportConnection } from "./report.js";
import { RoceAnalysis } from "./roce-analysis.js";
import { RoceFrames } from "./roce-frames.js";
import type { Sighting } from "./sighting.js";

export interface TraceOptions {
  /** Is shown each RDMA packet once it has been judged, and must not keep it. */
  readonly onPacket?: (seen: Sighting) => void;
  /** Also keep what the page draws. */
  readonly isForPage?: boolean;
}

/** Analyses a capture that is pushed to it piece by piece, in bounded memory. */
export class Trace {
  readonly analysis: RoceAnalysis;
  readonly #reader = new CaptureReader((frame) => this.#read(frame));
  readonly #ip = new IpPacket();
  readonly #roce: RoceFrames;
  readonly #skipped = { frames: 0, tcp: 0, unknownLinks: 0, linkType: 0 };
  #firstSeconds = 0;
  #firstNanoseconds = 0;
  #duration = 0;
  #earlyEnd: string | undefined;

  constructor({ onPacket, isForPage = false }: TraceOptions = {}) {
    this.analysis = new RoceAnalysis(isForPage);
    this.#roce = new RoceFrames((seen) => {
      this.analysis.add(seen);
      onPacket?.(seen);
    });
  }

  get frameCount(): number {
    return this.#reader.frameCount;
  }

  /** Throws if the file is damaged, or no capture. What came before can still be reported. */
  push(piece: Uint8Array): void {
    this.#reader.push(piece);
  }

  /** Says that the file has ended. Throws if it was too short to be a capture. */
  end(): void {
    if (!this.#reader.end()) this.abandon("The file is cut off");
  }

  /** Says why the rest of the file will not come. */
  abandon(reason: string): void {
    this.#earlyEnd = `${reason}: the analysis ends after frame ${this.frameCount}.`;
  }

  /** Call it once, at the end. */
  report(): Report {
    const { directory, counts } = this.analysis;
    this.analysis.finish(this.#duration);
    const { findings, omitted } = listFindings(directory);
    const start = new Date(this.#firstSeconds * 1e3 + Math.floor(this.#firstNanoseconds / 1e6));
    const summary = {
      start: start.getTime() > 0 ? start.toISOString() : undefined,
      duration: this.#duration,
      frames: this.frameCount,
      rdmaPackets: counts.packets,
      otherFrames: this.#skipped.frames,
    };
    const connections = [...directory.connections].map(reportConnection);
    return { summary, findings, connections, warnings: this.#warnings(omitted), notes: this.#notes() };
  }

  #read(frame: Frame): void {
    if (frame.number === 1) {
      this.#firstSeconds = frame.seconds;
      this.#firstNanoseconds = frame.nanoseconds;
    }
    const time = ((frame.seconds - this.#firstSeconds) * 1e9 + frame.nanoseconds - this.#firstNanoseconds) / 1e9;
    this.#duration = Math.max(this.#duration, time);
    const isIp = this.#ip.find(frame);
    if (isIp && this.#roce.read(frame, this.#ip, time)) return;
    const skipped = this.#skipped;
    skipped.frames++;
    if (isIp && this.#ip.protocol === IpProtocol.tcp) skipped.tcp++;
    if (isKnownLinkType(frame.linkType)) return;
    skipped.unknownLinks++;
    skipped.linkType = frame.linkType;
  }

  #warnings(omittedFindings: number): string[] {
    const { cutBatches, unreadable } = this.#roce.counts;
    const { counts, directory } = this.analysis;
    const { unknownLinks, linkType } = this.#skipped;
    const flows = [...directory.connections].flatMap((connection) =>
      connection.service === "RC" ? connection.flows : [],
    );
    const missed = flows.reduce((sum, flow) => sum + (flow?.requests.holes.missed ?? 0), 0);
    return [
      ...(this.#earlyEnd === undefined ? [] : [this.#earlyEnd]),
      ...say(
        unknownLinks,
        "frame",
        (n) => `Skipped ${n} of link type ${linkType}: only Ethernet, cooked and raw IP are read.`,
      ),
      ...say(unreadable, "RoCE frame", (n) => `The snap length leaves nothing to read of ${n}. Capture with -s 0.`),
      ...say(
        cutBatches,
        "GSO send",
        (n) => `The snap length hides packets of ${n}, so counts are low. Capture with -s 0.`,
      ),
      ...say(missed, "packet", (n) => `The capture lacks ${n} that the responder did get, so counts are low.`),
      ...say(
        counts.unknownOpcodes,
        "packet",
        (n) => `Did not follow ${n} with opcodes other than RC's, UC's and UD's.`,
      ),
      ...say(
        counts.unfollowed,
        "packet",
        (n) => `Did not follow ${n} beyond the first ${MAX_CONNECTIONS} connections.`,
      ),
      ...say(omittedFindings, "later finding", (n) => `Left out ${n}.`),
    ];
  }

  #notes(): string[] {
    const { batches, copies, uncheckedIcrcs } = this.#roce.counts;
    const { frames, tcp } = this.#skipped;
    const ofTcp = tcp === 0 ? "" : ` (${tcp.toLocaleString("en-US")} of TCP; iWARP is not analysed)`;
    const isOneWay = this.analysis.directory.routes.some(
      ({ flows, reverse }) =>
        reverse.packets === 0 && [...flows.values()].some((flow) => flow.service === "RC" && flow.packets > 0),
    );
    return [
      ...say(frames, "frame", (n) => `Skipped ${n} of other traffic${ofTcp}.`),
      ...say(batches, "GSO send", (n) => `Split ${n} into packets.`),
      ...say(copies, "packet", (n) => `Left out ${n} seen again on another interface.`),
      ...say(uncheckedIcrcs, "packet", (n) => `The snap length leaves the ICRC of ${n} unchecked.`),
      ...(isOneWay ? ["Between some hosts, the capture has packets in one direction only."] : []),
    ];
  }
}

/** A sentence about a count, unless that is zero. */
function say(count: number, noun: string, sentence: (counted: string) => string): string[] {
  return count === 0 ? [] : [sentence(formatCount(count, noun))];
}
