// CM messages from Linux's captures, and the changes that a fuzzer makes to them.
import { CM_LAYOUTS, type CmDraft, type CmKind, decodeCmMessage, encodeCmMessage } from "../../src/wire/cm-messages.js";
import { OpcodeSet, Service } from "../../src/wire/opcodes.js";
import { ROCE_CAPTURES } from "../support/captures.js";
import { readMads } from "../support/cm-network.js";
import { changed, mutate } from "./mutate.js";
import type { FuzzRandom } from "./random.js";
import { encodePacket } from "./roce-packets.js";

const CAPTURED = ROCE_CAPTURES.flatMap((name) => readMads(name).map(({ mad }) => decodeCmMessage(mad)));
const UD_SEND = new OpcodeSet(Service.ud, "SEND").only;
export const CM_KINDS = Object.keys(CM_LAYOUTS) as CmKind[];

/** One that Linux sent, or an empty one if the captures have none of that kind. */
export function sampleMessage(random: FuzzRandom, kind: CmKind): CmDraft {
  return random.pick(CAPTURED.filter((message) => message.kind === kind)) ?? { kind, transactionId: 1n };
}

/** The MAD, with some of its numbers or bytes changed. */
export function mutateMessage(random: FuzzRandom, message: CmDraft): Uint8Array {
  const mutant = decodeCmMessage(encodeCmMessage(message));
  const numbers = Object.keys(mutant).filter((name) => typeof mutant[name] === "number");
  do {
    const name = random.pick(numbers);
    mutant[name] = random.chance(0.5) ? random.size(40) : changed(random, mutant[name]);
  } while (random.chance(0.6));
  const mad = encodeCmMessage(mutant);
  return random.chance(0.4) ? mutate(random, mad, { within: 208 }) : mad;
}

export function madPacket(mad: Uint8Array): Uint8Array {
  return encodePacket(UD_SEND, { destQpNum: 1, sourceQpNum: 1, qkey: 0x8001_0000 }, mad);
}
