import assert from "node:assert/strict";
import { Completions, WcStatus } from "softverbs";
import { count } from "./tally.js";

const SEND_DEPTH = 32;
const RECEIVE_IDS = 2 ** 40;
const completions = new Completions();

/** The requests of one work queue. Each must complete once, and in order. */
class Ledger {
  #waiting = [];
  #nextId;

  constructor(firstId) {
    this.#nextId = firstId;
  }

  get isEmpty() {
    return this.#waiting.length === 0;
  }

  post(post) {
    const id = this.#nextId++;
    assert(post(id), "A queue with room refused a request");
    return new Promise((resolve, reject) => this.#waiting.push({ id, resolve, reject }));
  }

  complete(index) {
    const request = this.#waiting.shift();
    assert.equal(completions.id(index), request?.id, "A completion was lost, doubled or out of order");
    count("completions");
    if (completions.status(index) === WcStatus.flushed) count("flushed completions");
    if (completions.status(index) === WcStatus.success) request.resolve(completions.byteLength(index));
    else request.reject(completions.toError(index));
  }
}

/** As much of a `Connection` as the soak uses, on raw verbs, where every completion can be accounted for. */
export class RawLink {
  #sends = new Ledger(0);
  #receives = new Ledger(RECEIVE_IDS);
  #inbox = [];
  #regions = new Set();
  #closing;
  #cq;
  #qp;
  #connection;
  #onDrained = () => {};

  /** `connect` takes the QP, and resolves to its `QpConnection`. */
  static async open(pd, shape, connect) {
    const link = new RawLink(pd, shape);
    try {
      link.#connection = await connect(link.#qp);
      return link;
    } catch (error) {
      await link.close();
      throw error;
    }
  }

  constructor(pd, { receiveDepth, maxMessageSize }) {
    this.pd = pd;
    this.#cq = pd.device.createCq({ depth: SEND_DEPTH + receiveDepth });
    this.#qp = pd.createQp({ sendCq: this.#cq, recvCq: this.#cq, maxSendWr: SEND_DEPTH, maxRecvWr: receiveDepth });
    this.#qp.init();
    for (let i = 0; i < receiveDepth; i++) this.#postReceive(this.#keep(pd.alloc(maxMessageSize)));
    void this.#pump();
  }

  get privateData() {
    return this.#connection.privateData;
  }

  send(bytes) {
    return this.#post(bytes, (id, mr) => this.#qp.postSend(id, mr, 0, mr.length));
  }

  write(bytes, remote) {
    return this.#post(bytes, (id, mr) => this.#qp.postWrite(id, mr, 0, mr.length, remote, 0));
  }

  read(bytes, remote) {
    return this.#post(bytes, (id, mr) => this.#qp.postRead(id, mr, 0, mr.length, remote, 0));
  }

  fetchAdd(remote, add) {
    return this.#atomic((id, mr) => this.#qp.postFetchAdd(id, mr, 0, remote, 0, add));
  }

  compareSwap(remote, compare, swap) {
    return this.#atomic((id, mr) => this.#qp.postCompareSwap(id, mr, 0, remote, 0, compare, swap));
  }

  async receive() {
    const { mr, arrival } = this.#inbox.shift();
    const data = mr.bytes.slice(0, await arrival);
    this.#postReceive(mr);
    return { data };
  }

  /** Flushes what is posted, and waits for the last completion. */
  close() {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close() {
    if (!this.#qp.closed) {
      this.#qp.modify({ state: "error" });
      await new Promise((resolve) => {
        this.#onDrained = resolve;
        this.#drain();
      });
    }
    await this.#connection?.close();
    this.#drain();
    for (const object of [this.#qp, this.#cq, ...this.#regions]) object.close();
  }

  #keep(mr) {
    this.#regions.add(mr);
    return mr;
  }

  #postReceive(mr) {
    if (this.#closing) throw new DOMException("The link was closed", "AbortError");
    const arrival = this.#receives.post((id) => this.#qp.postRecv(id, mr, 0, mr.length));
    arrival.catch(() => {});
    this.#inbox.push({ mr, arrival });
  }

  async #post(bytes, post) {
    if (this.#closing) throw new DOMException("The link was closed", "AbortError");
    const mr = this.#keep(this.pd.regMr(bytes, { localWrite: true }));
    await this.#sends.post((id) => post(id, mr));
    this.#regions.delete(mr);
    mr.close();
  }

  async #atomic(post) {
    const old = new BigUint64Array(1);
    await this.#post(new Uint8Array(old.buffer), post);
    return old[0];
  }

  async #pump() {
    while (!this.#cq.closed) {
      await this.#cq.ready().catch((error) => assert(this.#cq.closed, error));
      if (!this.#cq.closed) this.#drain();
    }
  }

  #drain() {
    while (this.#cq.poll(completions) > 0) {
      for (let i = 0; i < completions.length; i++) {
        (completions.id(i) < RECEIVE_IDS ? this.#sends : this.#receives).complete(i);
      }
    }
    if (this.#sends.isEmpty && this.#receives.isEmpty) this.#onDrained();
  }
}
