import { randomInt } from "node:crypto";
import { type Command, Option } from "commander";
import type { DeviceOptions, FaultOptions } from "../index.js";
import {
  choiceParser,
  countParser,
  type Parser,
  parseAddress,
  parseMilliseconds,
  parseProbability,
  sizeParser,
} from "./flags.js";
import { printNote } from "./output.js";

/** What {@link addDeviceFlags} adds to a command's options. */
export interface DeviceFlags extends FaultOptions {
  readonly address?: string;
  readonly transport?: DeviceOptions["transport"];
  readonly socketBuffer?: number;
  readonly pcap?: string;
}

type Flag = readonly [syntax: string, description: string, parser: Parser<unknown>];

const GROUPS: Record<string, readonly Flag[]> = {
  "Device options:": [
    ["--address <ip>", "the local address of the device", parseAddress],
    ["--transport <name>", "the protocol on the wire: roce", choiceParser(["roce"])],
    ["--socket-buffer <size>", "the size to ask for in each socket buffer", sizeParser(4096, 2 ** 29)],
    ["--pcap <file>", "capture the device's packets, for Wireshark", String],
  ],
  "Faults, for packets sent and received (p is 0.01 or 1%):": [
    ["--drop <p>", "lose packets", parseProbability],
    ["--duplicate <p>", "deliver packets twice", parseProbability],
    ["--reorder <p>", "let packets be overtaken", parseProbability],
    ["--corrupt <p>", "flip a bit in packets", parseProbability],
    ["--delay <ms>", "hold every packet for this many milliseconds", parseMilliseconds],
    ["--seed <n>", "the seed of the faults (default: chosen, and printed)", countParser(0, 2 ** 32 - 1)],
  ],
};

/** Adds the flags of every command that opens a device. */
export function addDeviceFlags(command: Command): Command {
  for (const [group, flags] of Object.entries(GROUPS)) {
    for (const [syntax, description, parser] of flags) {
      command.addOption(new Option(syntax, description).argParser(parser).helpGroup(group));
    }
  }
  return command;
}

function chooseSeed(): number {
  const seed = randomInt(2 ** 32);
  printNote(`Faults are on, with --seed ${seed}`);
  return seed;
}

/** If the flags ask for random faults and give no seed, it chooses one and says so. */
export function toDeviceOptions(flags: DeviceFlags): DeviceOptions {
  const { address, transport, socketBuffer, pcap, drop, duplicate, reorder, corrupt, delay } = flags;
  const seed = flags.seed ?? (drop || duplicate || reorder || corrupt ? chooseSeed() : undefined);
  const faults = seed !== undefined || delay ? { drop, duplicate, reorder, corrupt, delay, seed } : undefined;
  return { address, transport, socketBufferSize: socketBuffer, pcap, faults };
}
