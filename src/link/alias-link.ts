import { NEVER } from "../base/timers.js";
import type { IpAddress } from "../wire/ip-address.js";
import type { PacketBatch } from "../wire/packet-batch.js";
import { relist } from "./batches.js";
import type { Link, LinkInfo } from "./link.js";

/** Hears of a packet that had no way out, and has been dropped. */
export type OnStranded = (batch: PacketBatch, index: number) => void;

/**
 * The way out of a device that has more addresses than sockets. Only the first address has one, if any does. It goes
 * beneath a LoopbackLink, which keeps the packets between the addresses from coming here.
 */
export class AliasLink implements Link {
  constructor(
    readonly info: LinkInfo,
    private readonly socket: Link | undefined,
    private readonly onStranded: OnStranded,
  ) {}

  get deadline(): number {
    return this.socket?.deadline ?? NEVER;
  }

  watch(onReadable: () => void): void {
    this.socket?.watch(onReadable);
  }

  send(batch: PacketBatch, now: number): void {
    let kept = 0;
    for (let i = 0; i < batch.count; i++) {
      if (this.canLeave(batch.source[i], batch.destination[i])) relist(batch, i, kept++);
      else if (!batch.destination[i].isMulticast) this.onStranded(batch, i);
    }
    batch.count = kept;
    if (kept > 0) this.socket?.send(batch, now);
  }

  receive(now: number): PacketBatch | undefined {
    return this.socket?.receive(now);
  }

  join(group: IpAddress): () => void {
    return this.socket && this.canLeave(this.info.addresses[0], group) ? this.socket.join(group) : () => {};
  }

  close(): void {
    this.socket?.close();
  }

  canLeave(source: IpAddress, destination: IpAddress): boolean {
    if (this.socket === undefined || !source.equals(this.info.addresses[0])) return false;
    return source.isIpv4 === destination.isIpv4 && (destination.isLoopback || !source.isLoopback);
  }
}
