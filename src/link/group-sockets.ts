import type { UdpSocket } from "../native/udp.js";
import type { IpAddress } from "../wire/ip-address.js";

interface Membership {
  readonly group: IpAddress;
  readonly socket: UdpSocket;
  /** Whether it is in the queue of those that the event loop found readable. */
  announced: boolean;
}

/** A link's sockets for multicast groups, one each. A poll reads one of them, so it costs the same however many. */
export class GroupSockets {
  #all: Membership[] = [];
  #announced: Membership[] = [];
  #turn = 0;
  #onReadable: (() => void) | undefined;

  get isEmpty(): boolean {
    return this.#all.length === 0;
  }

  watch(onReadable: () => void): void {
    this.#onReadable = onReadable;
  }

  /** Takes the socket over. Returns the function that closes it. */
  add(group: IpAddress, socket: UdpSocket): () => void {
    const membership = { group, socket, announced: false };
    this.#all.push(membership);
    socket.watch(() => {
      if (!membership.announced) this.#announced.push(membership);
      membership.announced = true;
      this.#onReadable?.();
    });
    return () => {
      socket.close();
      this.#all = this.#all.filter((other) => other !== membership);
      this.#announced = this.#announced.filter((other) => other !== membership);
    };
  }

  /** The one to read now. A program that polls without yielding gets no announcements, and so each in turn. */
  next(): Membership {
    this.#turn = (this.#turn + 1) % this.#all.length;
    const membership = this.#announced.shift() ?? this.#all[this.#turn];
    membership.announced = false;
    return membership;
  }

  close(): void {
    for (const { socket } of this.#all) socket.close();
    this.#all = [];
    this.#announced = [];
  }
}
