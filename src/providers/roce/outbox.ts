import type { Route } from "../../core/qp-attributes.js";
import { sealPackets } from "../../wire/icrc.js";
import { MAX_PACKET_OVERHEAD, Packet } from "../../wire/packet.js";
import { PacketBatch } from "../../wire/packet-batch.js";

/** Large enough to spread the cost of a system call, small enough to stay in the processor's cache. */
const BATCH_BYTES = 500 * 1024;
const BATCH_PACKETS = 1024;

/** Gathers a turn's packets, and hands them over sealed, a batch at a time. */
export class Outbox {
  readonly batch = new PacketBatch(BATCH_BYTES, BATCH_PACKETS);
  /** The headers of the next packet to `append`. */
  readonly packet = new Packet();
  #reservedAt = 0;

  constructor(private readonly emit: (batch: PacketBatch) => void) {}

  /** Makes room for a burst of packets, so that none leaves before all their payloads have been copied in. */
  reserve(packets: number, payloadBytes: number): void {
    if (!this.batch.hasRoom(packets, payloadBytes + packets * MAX_PACKET_OVERHEAD)) this.flush();
    this.#reservedAt = this.batch.count;
  }

  /** Adds `packet` to the burst, and returns where in `batch.bytes` its payload belongs. */
  append(route: Route): number {
    const { batch, packet } = this;
    packet.encode(batch.view, batch.append(route.source, route.destination, packet.length));
    return packet.payloadOffset;
  }

  /** Takes back the burst. */
  cancel(): void {
    this.batch.count = this.#reservedAt;
  }

  flush(): void {
    if (this.batch.count === 0) return;
    sealPackets(this.batch);
    this.emit(this.batch);
    this.batch.count = 0;
  }
}
