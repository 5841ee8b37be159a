import { checkSignal } from "../base/arguments.js";
import type { ProtectionDomain } from "../verbs/protection-domain.js";
import type { QueuePair } from "../verbs/queue-pair.js";
import { onAbort } from "./abort.js";
import { Fifo } from "./fifo.js";
import { type LocalBytes, type Post, type RequestOptions, SendRequest } from "./send-request.js";

/** The requests of a connection, in order: those on the QP, and those that wait for room there. */
export class SendQueue {
  readonly #posted = new Fifo<SendRequest>();
  readonly #waiting = new Fifo<SendRequest>();
  readonly #flushed: SendRequest[] = [];
  completed = 0;
  #room: number;
  #refusal: Error | undefined;

  /** @param recall Stops a posted request, which takes the whole connection. */
  constructor(
    private readonly qp: QueuePair,
    private readonly pd: ProtectionDomain,
    private readonly recall: (request: SendRequest) => void,
  ) {
    this.#room = qp.capacity.maxSendWr;
  }

  /** Nothing waits unless something is posted. */
  get idle(): boolean {
    return this.#posted.first === undefined && this.#flushed.length === 0;
  }

  submit(local: LocalBytes, fetches: boolean, { signal, fence }: RequestOptions, post: Post): Promise<void> {
    return new Promise((resolve, reject) => {
      checkSignal(signal);
      if (this.#refusal !== undefined) throw this.#refusal;
      const request = new SendRequest(local, fetches, post, signal, fence === true, resolve, reject);
      const place = this.#room > 0 ? undefined : this.#waiting.push(request);
      if (signal !== undefined) {
        request.unwatch = onAbort(signal, () => {
          place?.leave();
          if (request.posted) this.recall(request);
          else request.fail(signal.reason);
        });
      }
      if (place === undefined) this.#post(request);
    });
  }

  /** Settles the oldest request. */
  complete(error?: Error): void {
    const request = this.#posted.shift() as SendRequest;
    this.#room++;
    this.completed++;
    if (error === undefined) request.succeed();
    else request.fail(error);
    while (this.#room > 0 && this.#waiting.first !== undefined) this.#post(this.#waiting.shift() as SendRequest);
  }

  /** Leaves the oldest request, which was flushed, for `end` to settle. */
  skip(): void {
    this.#flushed.push(this.#posted.shift() as SendRequest);
  }

  /** Turns new requests away. */
  refuse(error: Error): void {
    this.#refusal = error;
  }

  /** Fails all that is left. The QP must have stopped. */
  end(error: Error): void {
    this.refuse(error);
    for (const request of [...this.#flushed.splice(0), ...this.#posted.drain(), ...this.#waiting.drain()])
      request.fail(error);
  }

  #post(request: SendRequest): void {
    try {
      request.post(this.qp, this.pd);
    } catch (error) {
      request.fail(error);
      return;
    }
    this.#room--;
    this.#posted.push(request);
  }
}
