import { WcOpcode } from "./completion.js";
import { LIMITS } from "./limits.js";
import { Segment } from "./segment.js";

/** `ibv_wr_opcode`. */
export const WrOpcode = {
  write: 0,
  writeWithImm: 1,
  send: 2,
  sendWithImm: 3,
  read: 4,
  compareSwap: 5,
  fetchAdd: 6,
} as const;
export type WrOpcode = (typeof WrOpcode)[keyof typeof WrOpcode];

/** Flags of a send request, with the values of `ibv_send_flags`. Combine them with `|`. */
export const SendFlags = {
  none: 0,
  /** Start only when all earlier READs and atomics have completed. */
  fence: 1,
  /** Make a completion on success too. */
  signaled: 2,
  /** Wake a receiver that waits for solicited completions only. */
  solicited: 4,
  /** Copy the bytes before the post returns. They need not be registered. */
  inline: 8,
} as const;

export const ATOMIC_LENGTH = 8;

/** What follows from an opcode, on any transport. */
export interface Operation {
  readonly name: string;
  readonly completesAs: WcOpcode;
  /** Its answer brings data, and it counts against `maxRdAtomic`. */
  readonly fetches: boolean;
  readonly atomic: boolean;
}

function operation(name: string, completesAs: WcOpcode, traits: Partial<Operation> = {}): Operation {
  return { name, completesAs, fetches: false, atomic: false, ...traits };
}

export const OPERATIONS: Readonly<Record<WrOpcode, Operation>> = {
  [WrOpcode.write]: operation("WRITE", WcOpcode.write),
  [WrOpcode.writeWithImm]: operation("WRITE with immediate", WcOpcode.write),
  [WrOpcode.send]: operation("SEND", WcOpcode.send),
  [WrOpcode.sendWithImm]: operation("SEND with immediate", WcOpcode.send),
  [WrOpcode.read]: operation("READ", WcOpcode.read, { fetches: true }),
  [WrOpcode.compareSwap]: operation("compare-and-swap", WcOpcode.compareSwap, { fetches: true, atomic: true }),
  [WrOpcode.fetchAdd]: operation("fetch-and-add", WcOpcode.fetchAdd, { fetches: true, atomic: true }),
};

/** A send or receive request on its way into or out of a queue. Instances are reused. */
export class WorkRequest {
  idHigh = 0;
  idLow = 0;
  opcode: WrOpcode = WrOpcode.send;
  flags = 0;
  /** The sum of the SGEs, or the length of the inline data. */
  length = 0;
  immediate = 0;
  readonly remote = new Segment();
  /** What an atomic swaps in, or adds. */
  operandHigh = 0;
  operandLow = 0;
  compareHigh = 0;
  compareLow = 0;
  sgeCount = 0;
  readonly sges: Segment[] = [];
  #inline: Uint8Array | undefined;

  get operation(): Operation {
    return OPERATIONS[this.opcode];
  }

  get isInline(): boolean {
    return (this.flags & SendFlags.inline) !== 0;
  }

  get inline(): Uint8Array {
    this.#inline ??= new Uint8Array(LIMITS.maxInlineData);
    return this.#inline;
  }

  /** Appends an SGE, for the caller to fill in. */
  addSge(): Segment {
    if (this.sgeCount === this.sges.length) this.sges.push(new Segment());
    return this.sges[this.sgeCount++];
  }
}
