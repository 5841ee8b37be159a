import {
  decodeMpaFrame,
  MPA_HEADER_SIZE,
  MPA_MAX_PRIVATE_DATA,
  type MpaFrame,
  type MpaFrameKind,
  mpaFrameSize,
  startsMpaFrame,
} from "../../wire/mpa.js";
import type { FrameBuffer } from "./buffers.js";
import type { Pipe, Speaker } from "./pipe.js";

interface SetupListener {
  /** It should give the pipe its next speaker before the peer sends more. */
  onFrame(frame: MpaFrame): void;
  /** The pipe has been closed. `problem` completes a sentence about the peer. */
  onFailure(problem: string): void;
}

/** Waits for the peer's one MPA request or reply. Anything else closes the connection (RFC 5044 7.1.2). */
export class Setup implements Speaker {
  readonly paused = false;
  readonly awaitsAnswer = false;
  #hasFrame = false;

  constructor(
    private readonly pipe: Pipe,
    private readonly kind: MpaFrameKind,
    public listener: SetupListener,
  ) {
    pipe.speaker = this;
  }

  take(input: FrameBuffer, at: number): number {
    const { kind } = this;
    const bytes = input.bytes.subarray(at, input.length);
    if (this.#hasFrame) return this.#refuse("sent data before it had our MPA reply");
    if (!startsMpaFrame(kind, bytes)) return this.#refuse(`sent no MPA ${kind}; check that it speaks iWARP`);
    if (bytes.length < MPA_HEADER_SIZE) return 0;
    const size = mpaFrameSize(bytes);
    if (size > MPA_HEADER_SIZE + MPA_MAX_PRIVATE_DATA) {
      return this.#refuse(
        `announced ${size - MPA_HEADER_SIZE} bytes of private data, past MPA's ${MPA_MAX_PRIVATE_DATA}`,
      );
    }
    if (bytes.length < size) return 0;
    const frame = decodeMpaFrame(kind, bytes.subarray(0, size));
    if (frame === undefined) return this.#refuse(`sent an enhanced MPA ${kind} with no IRD and ORD`);
    this.#hasFrame = true;
    this.listener.onFrame(frame);
    return size;
  }

  fill(): boolean {
    return false;
  }

  sent(): void {}

  ended(errno: string | undefined): void {
    const cure = this.kind === "reply" ? "; check that it speaks iWARP, or try mpa: { revision: 1 }" : "";
    this.#fail(`closed the TCP connection during the MPA setup${errno ? ` (${errno})` : ""}${cure}`);
  }

  /** A pipe has no end to its patience until it is set up. Whoever made it limits the whole wait. */
  stalled(): void {}

  #refuse(problem: string): 0 {
    this.pipe.device.counters.cm_malformed++;
    this.#fail(problem);
    return 0;
  }

  #fail(problem: string): void {
    this.pipe.close();
    this.listener.onFailure(problem);
  }
}
