import { NO_BYTES, viewOf } from "./bytes.js";

const EMPTY_VIEW = new DataView(NO_BYTES.buffer);

/** The part of a stream that has come and is not yet used. It holds no memory while it is empty. */
export class ByteQueue {
  /** The queued bytes lie from `start` to `end`. A push may move them. */
  bytes = NO_BYTES;
  view: DataView = EMPTY_VIEW;
  start = 0;
  end = 0;

  get length(): number {
    return this.end - this.start;
  }

  push(piece: Uint8Array): void {
    if (this.end + piece.length > this.bytes.length) {
      const kept = this.peek();
      this.bytes = Buffer.allocUnsafe(2 * kept.length + piece.length);
      this.view = viewOf(this.bytes);
      this.bytes.set(kept);
      this.start = 0;
      this.end = kept.length;
    }
    this.bytes.set(piece, this.end);
    this.end += piece.length;
  }

  /** The first bytes, without a copy. */
  peek(length = this.length): Uint8Array {
    return this.bytes.subarray(this.start, this.start + length);
  }

  drop(length = this.length): void {
    this.start += length;
    if (this.start < this.end) return;
    this.bytes = NO_BYTES;
    this.view = EMPTY_VIEW;
    this.start = this.end = 0;
  }
}
