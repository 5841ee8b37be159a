import { checkInteger, checkOptionNames, invalidArgument } from "../base/arguments.js";
import type { Direction, Fault, FaultLink } from "../link/fault-link.js";
import { CHANCES, checkDelay } from "../link/fault-options.js";
import { type Family, Header, OPCODES } from "../wire/opcodes.js";
import { Packet } from "../wire/packet.js";
import type { PacketBatch } from "../wire/packet-batch.js";

/** A kind of packet, such as "WRITE", or one opcode of that kind, such as "WRITE Last". */
export type PacketName =
  | Exclude<Family, "Reserved">
  | `${"SEND" | "WRITE" | "READ Response"} ${"First" | "Middle" | "Last" | "Only"}`
  | `${"SEND" | "WRITE"} ${"Last" | "Only"} with Immediate`
  | `SEND ${"Last" | "Only"} with Invalidate`;

/** What a rule's `when` is told about a packet. */
export interface PacketSummary {
  readonly direction: Direction;
  /** The opcode's name, such as "READ Response First". */
  readonly name: string;
  readonly source: string;
  readonly destination: string;
  readonly destQpNum: number;
  readonly psn: number;
  readonly payloadLength: number;
  /** The AETH's syndrome, if it has an AETH: under 0x20 is an ACK, from 0x20 an RNR NAK, from 0x60 a NAK. */
  readonly syndrome: number | undefined;
}

/** A packet matches if it meets every condition that is given. */
export interface FaultRuleOptions {
  /** A delay is in milliseconds. */
  readonly action: Fault;
  /** The connection manager's messages are SENDs too, to QP 1. */
  readonly packet?: PacketName;
  /** As this device sees it. A packet from the device to itself is seen once, as it is sent. */
  readonly direction?: Direction;
  /** The QP that the packet is going to. */
  readonly destQpNum?: number;
  /** Called from within the device, so it must not use any verbs. */
  readonly when?: (packet: PacketSummary) => boolean;
  /** Act on only this match, counting from 1. By default, on every one. */
  readonly nth?: number;
}

const KNOWN_OPCODES = OPCODES.filter(({ family }) => family !== "Reserved");
const FAMILIES = [...new Set(KNOWN_OPCODES.map(({ family }) => family))];

const decoded = new Packet();

function checkAction(action: Fault): Fault {
  if (CHANCES.some((name) => name === action)) return action;
  if (typeof action !== "object" || action === null) {
    throw invalidArgument("action", `"${CHANCES.join('", "')}" or { delay }`, action);
  }
  checkOptionNames("action", action, ["delay"]);
  return { delay: checkDelay(action.delay) };
}

function checkRule(options: FaultRuleOptions): FaultRuleOptions {
  checkOptionNames("A fault rule", options, ["action", "packet", "direction", "destQpNum", "when", "nth"]);
  const { action, packet, direction, destQpNum, when, nth } = options;
  if (packet !== undefined && !KNOWN_OPCODES.some(({ name, family }) => packet === name || packet === family)) {
    throw invalidArgument("packet", `"${FAMILIES.join('", "')}", or one opcode such as "WRITE Last"`, packet);
  }
  if (direction !== undefined && direction !== "send" && direction !== "receive") {
    throw invalidArgument("direction", '"send" or "receive"', direction);
  }
  if (destQpNum !== undefined) checkInteger("destQpNum", destQpNum, 0, 0xffffff);
  if (when !== undefined && typeof when !== "function") throw invalidArgument("when", "a function", when);
  if (nth !== undefined) checkInteger("nth", nth, 1, Number.MAX_SAFE_INTEGER);
  return { action: checkAction(action), packet, direction, destQpNum, when, nth };
}

function summarize(packet: Packet, batch: PacketBatch, index: number, direction: Direction): PacketSummary {
  const { opcode, destQpNum, psn, payloadLength } = packet;
  return {
    direction,
    name: opcode.name,
    source: String(batch.source[index]),
    destination: String(batch.destination[index]),
    destQpNum,
    psn,
    payloadLength,
    syndrome: opcode.headers & Header.aeth ? packet.syndrome : undefined,
  };
}

/** @internal */
export interface RuleOwner {
  readonly link: FaultLink;
  readonly rules: Set<FaultRule>;
  onError(error: unknown): void;
}

/** A fault for chosen packets. It ends by `close()`, by `using`, with its device, or when its `when` throws. */
export class FaultRule implements Disposable {
  readonly #options: FaultRuleOptions;
  readonly #owner: RuleOwner;
  readonly #remove: () => void;
  #matches = 0;
  #hits = 0;

  /** @internal */
  constructor(options: FaultRuleOptions, owner: RuleOwner) {
    this.#options = checkRule(options);
    this.#owner = owner;
    this.#remove = owner.link.addRule((batch, index, direction) => this.#choose(batch, index, direction));
    owner.rules.add(this);
  }

  /** How many packets it has chosen. */
  get hits(): number {
    return this.#hits;
  }

  close(): void {
    this.#remove();
    this.#owner.rules.delete(this);
  }

  [Symbol.dispose](): void {
    this.close();
  }

  #choose(batch: PacketBatch, index: number, direction: Direction): Fault | undefined {
    const { action, nth } = this.#options;
    if (!this.#isMatch(batch, index, direction)) return undefined;
    if (nth !== undefined && ++this.#matches < nth) return undefined;
    if (nth !== undefined) this.close();
    this.#hits++;
    return action;
  }

  #isMatch(batch: PacketBatch, index: number, seenIn: Direction): boolean {
    const { packet, direction = seenIn, destQpNum, when } = this.#options;
    if (direction !== seenIn || !decoded.decode(batch.view, batch.offset[index], batch.length[index])) return false;
    if (packet !== undefined && packet !== decoded.opcode.name && packet !== decoded.opcode.family) return false;
    if (destQpNum !== undefined && destQpNum !== decoded.destQpNum) return false;
    try {
      return when === undefined || when(summarize(decoded, batch, index, seenIn));
    } catch (error) {
      this.close();
      this.#owner.onError(error);
      return false;
    }
  }
}
