import { once } from "node:events";
import { readSync, writeSync } from "node:fs";
import { type AddressInfo, createServer, Socket } from "node:net";
import { type Endpoint, IpAddress } from "../wire/ip-address.js";
import { interfaceWith } from "./local-address.js";
import { END_OF_STREAM, type Stream, type StreamLink, type StreamListener } from "./stream.js";

/** What Node asks the kernel for at a time. If it got less, there was no more. */
const NODE_READ_SIZE = 64 * 1024;
/** A connection whose peer has lost power is found out, though nothing is being sent. */
const KEEP_ALIVE_MS = 30_000;

/**
 * Node tells us when the socket is readable, but we read and write its descriptor ourselves: that copies less, and
 * works for a caller that polls without returning to the event loop.
 */
class TcpStream implements Stream {
  readonly local: Endpoint;
  readonly remote: Endpoint;
  error: string | undefined;
  readonly #socket: Socket;
  readonly #fd: number;
  #onReadable = (): void => {};
  /** Whether the kernel may have something that Node will not announce again. */
  #mayHaveMore = false;

  constructor(socket: Socket) {
    this.local = { address: IpAddress.parse(socket.localAddress as string), port: socket.localPort as number };
    this.remote = { address: IpAddress.parse(socket.remoteAddress as string), port: socket.remotePort as number };
    this.#socket = socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    this.#fd = (socket as Socket & { _handle: { fd: number } })._handle.fd;
    const announceEnd = (error?: NodeJS.ErrnoException): void => {
      this.error ??= error?.code;
      this.#mayHaveMore = true;
      this.#onReadable();
    };
    socket
      .on("readable", () => this.#onReadable())
      .on("end", announceEnd)
      .on("error", announceEnd);
  }

  watch(onReadable: () => void): void {
    this.#onReadable = onReadable;
  }

  read(into: Uint8Array, eager: boolean): number {
    // What Node took to learn that the socket was readable comes first.
    const early: Buffer | null = this.#socket.read();
    if (early !== null) {
      const length = Math.min(early.length, into.length);
      into.set(early.subarray(0, length));
      if (length < early.length) this.#socket.unshift(early.subarray(length));
      this.#mayHaveMore ||= early.length >= NODE_READ_SIZE;
      return this.#mayHaveMore && length < into.length ? length + Math.max(0, this.#readKernel(into, length)) : length;
    }
    return eager || this.#mayHaveMore ? this.#readKernel(into, 0) : 0;
  }

  write(bytes: Uint8Array, offset: number, length: number): number {
    if (!this.#socket.writable || this.error !== undefined) return 0;
    try {
      return writeSync(this.#fd, bytes, offset, length);
    } catch (error) {
      this.#note(error);
      return 0;
    }
  }

  end(): void {
    this.#socket.end();
  }

  close(): void {
    this.#socket.destroy();
  }

  #readKernel(into: Uint8Array, offset: number): number {
    if (this.#socket.destroyed) return END_OF_STREAM;
    const room = into.length - offset;
    try {
      const length = readSync(this.#fd, into, offset, room, null);
      this.#mayHaveMore = length === room || length === 0;
      return length === 0 ? END_OF_STREAM : length;
    } catch (error) {
      this.#note(error);
      this.#mayHaveMore = this.error !== undefined;
      return this.#mayHaveMore ? END_OF_STREAM : 0;
    }
  }

  #note(error: unknown): void {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "EAGAIN") return;
    this.error ??= code;
    this.#mayHaveMore = true;
    this.#onReadable();
  }
}

/** This machine's TCP. It needs no addon. */
export class TcpLink implements StreamLink {
  readonly interfaceName: string;

  constructor(readonly address: IpAddress) {
    this.interfaceName = address.isUnspecified ? "any" : interfaceWith(address);
  }

  async connect(remote: Endpoint, signal: AbortSignal): Promise<Stream> {
    const socket = new Socket({ allowHalfOpen: true });
    const localAddress = this.address.isUnspecified ? undefined : String(this.address);
    try {
      await once(socket.connect({ host: String(remote.address), port: remote.port, localAddress }), "connect", {
        signal,
      });
      if (socket.remoteAddress === undefined) throw Object.assign(new Error("reset at once"), { code: "ECONNRESET" });
      return new TcpStream(socket);
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  async listen({ address, port }: Endpoint, onStream: (stream: Stream) => void): Promise<StreamListener> {
    const server = createServer({ allowHalfOpen: true }, (socket) => {
      // A connection that has been reset already has no address.
      if (socket.remoteAddress === undefined) socket.destroy();
      else onStream(new TcpStream(socket));
    });
    await once(server.listen({ host: String(address), port, exclusive: true }), "listening");
    // A failed accept, as for want of descriptors, costs only that client its connection.
    server.on("error", () => {});
    return { port: (server.address() as AddressInfo).port, close: () => server.close() };
  }

  close(): void {}
}
