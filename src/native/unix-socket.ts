import { closeSync } from "node:fs";
import { type Addon, requireAddon } from "./addon.js";
import { type Watch, watchFd } from "./watch.js";

const WOULD_BLOCK = -1;
const sentFds = new Int32Array(2);
const receivedFds = new Int32Array(2);

function native(): Addon {
  return requireAddon("Passing file descriptors");
}

interface UnixMessage {
  /** Part of the buffer that was given. Empty once the peer has gone. */
  readonly bytes: Uint8Array;
  /** The receiver's to close. */
  readonly fds: number[];
}

/** A SOCK_SEQPACKET socket that owns its fd, and never blocks. A failed system call throws with an errno `code`. */
export class UnixSocket {
  #fd: number;
  #watch: Watch | undefined;

  constructor(fd: number) {
    this.#fd = fd;
  }

  static listen(path: string): UnixSocket {
    return new UnixSocket(native().unixOpen(path, true));
  }

  static connect(path: string): UnixSocket {
    return new UnixSocket(native().unixOpen(path, false));
  }

  static pair(): [UnixSocket, UnixSocket] {
    const [first, second] = native().unixPair();
    return [new UnixSocket(first), new UnixSocket(second)];
  }

  get fd(): number {
    return this.#fd;
  }

  get closed(): boolean {
    return this.#fd < 0;
  }

  /** Who connected, as the kernel saw it. */
  get peer(): { pid: number; uid: number } {
    const [pid, uid] = native().unixPeer(this.#fd);
    return { pid, uid: uid >>> 0 };
  }

  /** Undefined if nobody waits. */
  accept(): UnixSocket | undefined {
    const fd = native().unixAccept(this.#fd);
    return fd === WOULD_BLOCK ? undefined : new UnixSocket(fd);
  }

  /** Returns 0, or the errno: EAGAIN if the peer has too much unread. Up to two fds go along, and stay the caller's. */
  send(bytes: Uint8Array, fds: readonly number[] = []): number {
    sentFds.set(fds);
    return native().unixSend(this.#fd, bytes, sentFds, fds.length);
  }

  /** Undefined if no message waits. One that is longer than `buffer` is cut short. */
  receive(buffer: Uint8Array): UnixMessage | undefined {
    const length = native().unixReceive(this.#fd, buffer, receivedFds, receivedFds.length);
    if (length === WOULD_BLOCK) return undefined;
    return { bytes: buffer.subarray(0, length), fds: [receivedFds[0], receivedFds[1]].filter((fd) => fd >= 0) };
  }

  /** Keeps Node running until the socket is closed. It makes the open file non-blocking, for all who share it. */
  watch(onReadable: () => void): void {
    this.#watch?.close();
    this.#watch = watchFd(this.#fd, onReadable);
  }

  close(): void {
    if (this.closed) return;
    this.#watch?.close();
    closeSync(this.#fd);
    this.#fd = -1;
  }
}
