import { requireAddon } from "./addon.js";

export function interfaceMtu(name: string): number {
  return requireAddon("RoCE over UDP").interfaceMtu(name);
}

/** 0 if there is no such interface. */
export function interfaceIndex(name: string): number {
  return requireAddon("softverbs run").interfaceIndex(name);
}

/**
 * The local address from which the kernel would send to a numeric address. Nothing is sent.
 * @throws An Error whose `code` is an errno's name, such as ENETUNREACH.
 */
export function sourceAddressFor(destination: string): string {
  return requireAddon("RoCE over UDP").sourceAddressFor(destination);
}
