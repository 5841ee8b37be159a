import type { Frame } from "../../wire/capture-frame.js";
import { LinkType, vantageOf } from "../../wire/link-layer.js";
import { Header } from "../../wire/opcodes.js";
import type { Sighting } from "./sighting.js";

/** Packets are remembered in two generations of this many. */
const GENERATION_SIZE = 1 << 14;
/** The seconds that a packet may take between two interfaces; and the same when the capture does not name them. */
const NAMED_WINDOW = 1;
const UNNAMED_WINDOW = 0.001;

interface Original {
  readonly vantage: number;
  readonly time: number;
  readonly upsets: number;
}

/** Recognizes a packet that a capture of several interfaces sees again on its way through a bridge, bond or VLAN. */
export class CopyFilter {
  #recent = new Map<string, Original>();
  #older = new Map<string, Original>();
  /** Counts NAKs and resends, after which the very same bytes may well be sent again at once. */
  #upsets = 0;

  isCopy(frame: Frame, seen: Sighting): boolean {
    // The first cooked format shows a packet on a bridge and on its port alike.
    const isUnnamed = frame.linkType === LinkType.cooked;
    if (!isUnnamed && frame.linkType !== LinkType.cooked2 && frame.interfaceCount === 1) return false;
    const key = identityOf(seen);
    const vantage = vantageOf(frame);
    const original = this.#recent.get(key) ?? this.#older.get(key);
    if (original !== undefined) {
      const age = Math.abs(seen.time - original.time);
      if (vantage !== original.vantage && age < NAMED_WINDOW) return true;
      if (isUnnamed && age < UNNAMED_WINDOW && original.upsets === this.#upsets) return true;
    }
    if (original !== undefined || seen.isNak) this.#upsets++;
    if (this.#recent.size === GENERATION_SIZE) [this.#older, this.#recent] = [this.#recent, new Map()];
    this.#recent.set(key, { vantage, time: seen.time, upsets: this.#upsets });
    return false;
  }
}

function identityOf(seen: Sighting): string {
  const route = `${seen.source} ${seen.destination} ${seen.ipv4Id}`;
  if (seen.headers === "none") return `${route} ${seen.length}`;
  const { opcode, destQpNum, psn, syndrome, sourceQpNum } = seen.packet;
  const detail = seen.has(Header.aeth) ? syndrome : seen.has(Header.deth) ? sourceQpNum : 0;
  return `${route} ${opcode.code} ${destQpNum} ${psn} ${detail} ${seen.icrc}`;
}
