import { closeSync } from "node:fs";
import { constants } from "node:os";
import { UnixSocket } from "../native/unix-socket.js";
import { Again, Call } from "./call.js";
import type { DeviceFile, OpenDeviceFile, Opener } from "./device-file.js";
import { Errno, errnoOf } from "./errno.js";
import { MAX_MESSAGE, Reply, ReplyKind, Request, RequestKind } from "./protocol.js";
import type { ValueOf } from "./struct.js";

/** So that one client cannot keep the others waiting. */
const MESSAGES_PER_TURN = 16;

const buffer = new Uint8Array(MAX_MESSAGE);

export interface ClientHost {
  /** Who is calling, from the value of SOFTVERBS_RUN and the pid that the kernel vouches for. */
  identify(run: string, pid: number): Opener;
  /**
   * How to open each `FileKind`. One that returns undefined has taken the socket over, with `socket.watch`, and must
   * close it in the end.
   */
  readonly files: Readonly<Record<number, OpenDeviceFile | ((...args: Parameters<OpenDeviceFile>) => undefined)>>;
}

/** One connection from the preload library, which is one open file. It trusts nothing that it reads. */
export class Client {
  #opener: Opener | undefined;
  #file: DeviceFile | undefined;

  constructor(
    private readonly socket: UnixSocket,
    private readonly host: ClientHost,
    private readonly onClose: () => void,
  ) {
    socket.watch(() => this.#read());
  }

  close(): void {
    try {
      this.#file?.close();
    } finally {
      this.#file = undefined;
      this.socket.close();
      this.onClose();
    }
  }

  /** Serves what waits, so that a file whose program has ended is closed on return. */
  catchUp(): void {
    for (let left = MESSAGES_PER_TURN; left > 0 && this.#isOurs; left--) this.#read();
  }

  get #isOurs(): boolean {
    return !this.socket.closed && (this.#opener === undefined || this.#file !== undefined);
  }

  #read(): void {
    for (let left = MESSAGES_PER_TURN; left > 0; left--) {
      const message = this.socket.receive(buffer);
      if (message === undefined) return;
      const request = Request.decode(message.bytes);
      const [replyFd, attachedFd] = message.fds;
      if (request !== undefined && replyFd !== undefined) {
        this.#serve(request, message.bytes.subarray(Request.size), new UnixSocket(replyFd), attachedFd);
        if (!this.#isOurs) return;
        continue;
      }
      for (const fd of message.fds) closeSync(fd);
      if (message.bytes.length === 0) {
        this.close();
        return;
      }
      // A doorbell; or a write that went round the library, which has nobody to answer.
      if (request?.kind === RequestKind.wake) this.#file?.wake?.();
      return;
    }
  }

  #serve(request: ValueOf<typeof Request>, body: Uint8Array, caller: UnixSocket, attachedFd: number | undefined): void {
    const written = request.kind === RequestKind.write ? Number(request.argument) : body.length;
    const call = new Call(
      request.pid,
      body.subarray(0, written),
      body.subarray(written),
      request.attachment,
      attachedFd,
    );
    try {
      this.#dispatch(request, call);
      caller.send(call.encodeSuccess(), call.replyFd === undefined ? [] : [call.replyFd]);
    } catch (error) {
      caller.send(
        Reply.encode(error instanceof Again ? error.reply : { kind: ReplyKind.done, error: this.#errno(error) }),
      );
    } finally {
      caller.close();
      call.end();
    }
  }

  #dispatch({ kind, argument }: ValueOf<typeof Request>, call: Call): void {
    const file = this.#file;
    if (file === undefined && kind === RequestKind.open) this.#open(Number(argument), call);
    else if (file !== undefined && kind === RequestKind.write) file.write(call);
    else if (file?.map !== undefined && kind === RequestKind.map) file.map(argument, call);
    else throw new Errno("EINVAL");
  }

  #open(kind: number, call: Call): void {
    const open = this.host.files[kind];
    if (open === undefined) throw new Errno("ENODEV");
    const opener = this.host.identify(Buffer.from(call.bytes).toString(), this.socket.peer.pid);
    this.#file = open(opener, this.socket, call);
    this.#opener = opener;
    if (this.#file === undefined) this.onClose();
  }

  #errno(error: unknown): number {
    const errno = errnoOf(error);
    if (errno === undefined) this.#opener?.explain(`internal error; please report it: ${(error as Error).stack}`);
    return errno ?? constants.errno.EIO;
  }
}
