import { isIP, isIPv6 } from "node:net";
import { type Command, InvalidArgumentError, Option } from "commander";
import humanFormat from "human-format";
import ms from "ms";
import type { DeviceOptions } from "../index.js";
import { formatSize } from "./output.js";

/** Turns the text of a flag or an argument into its value, or throws what commander reports as wrong usage. */
export type Parser<Value> = (text: string) => Value;

const SIZE_SCALE = new humanFormat.Scale({ "": 1, k: 2 ** 10, m: 2 ** 20, g: 2 ** 30, t: 2 ** 40 });

function toBytes(text: string): number {
  try {
    const { value, factor, unit = "" } = humanFormat.parse.raw(text.trim().toLowerCase(), { scale: SIZE_SCALE });
    if (factor === 1) return /^b?$/.test(unit) ? value : Number.NaN;
    return /^i?b?$/.test(unit) ? Math.round(value * factor) : Number.NaN;
  } catch {
    return Number.NaN;
  }
}

/** Sizes such as 4096, 4k, 64KiB and 1.5M. Every prefix is a power of 1024, as in perftest. */
export function sizeParser(min: number, max: number): Parser<number> {
  return (text) => {
    const bytes = toBytes(text);
    if (Number.isInteger(bytes) && bytes >= min && bytes <= max) return bytes;
    throw new InvalidArgumentError(`Give a size from ${formatSize(min)} to ${formatSize(max)}, such as 4096 or 64KiB.`);
  };
}

/** Whole numbers, such as 10000, 10,000 and 1e4. */
export function countParser(min: number, max = Number.MAX_SAFE_INTEGER): Parser<number> {
  return (text) => {
    const count = text.trim() === "" ? Number.NaN : Number(text.replace(/(?<=\d)[,_](?=\d{3}\b|\d{3}_)/g, ""));
    if (Number.isInteger(count) && count >= min && count <= max) return count;
    const range = max === Number.MAX_SAFE_INTEGER ? `of ${min} or more` : `from ${min} to ${max}`;
    throw new InvalidArgumentError(`Give a whole number ${range}.`);
  };
}

export const parsePort: Parser<number> = countParser(1, 65_535);

/** Times such as 2, 0.5, 500ms and 10m, as seconds. A bare number is seconds. */
export function parseDuration(text: string): number {
  const seconds = ms(text.trim().replace(/(?<=\d)$|^$/, "s") as ms.StringValue) / 1000;
  if (seconds > 0) return seconds;
  throw new InvalidArgumentError("Give a time above zero, such as 2, 0.5, 500ms or 10m.");
}

function withoutBrackets(text: string): string {
  return text.trim().replace(/^\[(.*)\]$/, "$1");
}

/** An IPv4 address, or an IPv6 address with or without brackets. */
export function parseAddress(text: string): string {
  const address = withoutBrackets(text);
  if (isIP(address) !== 0) return address;
  throw new InvalidArgumentError("Give one of this machine's IP addresses, such as 127.0.0.1 or ::1.");
}

/** An IP address or a name. */
export function parseHost(text: string): string {
  const host = withoutBrackets(text);
  if (isIPv6(host) || /^[\p{L}\p{N}_.-]+$/u.test(host)) return host;
  throw new InvalidArgumentError("Give an IP address or a host name alone; a port goes in --port.");
}

/** One of `choices`, in any case. */
export function choiceParser<const Choice extends string>(choices: readonly Choice[]): Parser<Choice> {
  return (text) => {
    const choice = choices.find((candidate) => candidate === text.trim().toLowerCase());
    if (choice !== undefined) return choice;
    throw new InvalidArgumentError(`Give ${new Intl.ListFormat("en-GB", { type: "disjunction" }).format(choices)}.`);
  };
}

/** What {@link addDeviceFlags} adds to a command's options. */
export interface DeviceFlags {
  readonly address?: string;
  readonly transport?: DeviceOptions["transport"];
  readonly socketBuffer?: number;
}

/** Adds the flags of every command that opens a device. */
export function addDeviceFlags(command: Command): Command {
  const options = [
    new Option("--address <ip>", "the local address of the device").argParser(parseAddress),
    new Option("--transport <name>", "the protocol on the wire: roce").argParser(choiceParser(["roce"])),
    new Option("--socket-buffer <size>", "the size to ask for in each socket buffer").argParser(
      sizeParser(4096, 2 ** 29),
    ),
  ];
  for (const option of options) command.addOption(option.helpGroup("Device options:"));
  return command;
}

export function toDeviceOptions({ address, transport, socketBuffer }: DeviceFlags): DeviceOptions {
  return { address, transport, socketBufferSize: socketBuffer };
}
