import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { invalidArgument, quote } from "../base/arguments.js";
import { RdmaError } from "../base/errors.js";
import type { Endpoint } from "../core/cm.js";
import type { Transport } from "../core/provider.js";
import { IpAddress } from "../wire/ip-address.js";
import { abortable } from "./abort.js";

export interface ParsedUrl {
  readonly transport: Transport;
  readonly host: string;
  readonly port: number;
}

export function parseUrl(url: string | URL, lowestPort: 0 | 1): ParsedUrl {
  const text = String(url);
  const refuse = (expected: string): RdmaError => invalidArgument("url", expected, url instanceof URL ? text : url);
  if (!URL.canParse(text)) throw refuse("like roce://10.0.0.2:7471 or roce://[fd00::2]:7471, with a port up to 65535");
  const { protocol, hostname, port, username, password, pathname, search, hash } = new URL(text);
  if (protocol !== "roce:" || hostname === "") throw refuse("of the form roce://host:port");
  if (port === "" || Number(port) < lowestPort)
    throw refuse(`roce://host:port, with a port from ${lowestPort} to 65535`);
  if (username || password || search || hash || pathname.length > 1) throw refuse("roce://host:port and nothing more");
  return { transport: "roce", host: hostname.replace(/^\[(.*)\]$/, "$1"), port: Number(port) };
}

export function formatUrl(transport: Transport, { address, port }: Endpoint): string {
  return `${transport}://${address.isIpv4 ? address : `[${address}]`}:${port}`;
}

async function lookUp(host: string): Promise<string[]> {
  try {
    return (await lookup(host, { all: true })).map(({ address }) => address);
  } catch (cause) {
    const message = `Cannot find the address of ${quote(host)}; check the name, or give an IP address`;
    throw new RdmaError("ERR_RDMA_UNREACHABLE", message, { cause });
  }
}

/**
 * Of a name's addresses it takes one in the family of `ownAddress`, or else IPv4. Both ends of a connection must
 * choose alike, and only IPv4 has loopback addresses enough for every process.
 */
export async function resolveUrl(url: ParsedUrl, ownAddress?: string, signal?: AbortSignal): Promise<Endpoint> {
  const found = isIP(url.host) ? [url.host] : await abortable(lookUp(url.host), signal);
  const family = isIP(ownAddress ?? "") || 4;
  return { address: IpAddress.parse(found.find((address) => isIP(address) === family) ?? found[0]), port: url.port };
}
