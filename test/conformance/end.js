import assert from "node:assert/strict";
import { once } from "node:events";
import { Completions, WcOpcode, WcStatus } from "softverbs";
import { randomBytes } from "./checks.js";

const nameIn = (names, value) => Object.keys(names).find((name) => names[name] === value) ?? value;

/** A completion as an object. Of a failed one, verbs promises only the id, the status and the QP. */
export function describeCompletion(wc, index) {
  const always = { id: wc.id(index), status: nameIn(WcStatus, wc.status(index)), qpNum: wc.qpNum(index) };
  if (wc.status(index) !== WcStatus.success) return { ...always, error: wc.toError(index) };
  return {
    ...always,
    opcode: nameIn(WcOpcode, wc.opcode(index)),
    length: wc.byteLength(index),
    immediate: wc.immediate(index),
    invalidatedKey: wc.invalidatedKey(index),
    sourceQpNum: wc.sourceQpNum(index),
  };
}

/** A QP in the reset state, with a CQ for each of its queues. */
export class End {
  /** The `QpConnection`, once it has one. */
  connection;
  #signal;
  #events = [];

  constructor(pd, signal, { depth, ...qpOptions } = {}) {
    this.#signal = signal;
    this.pd = pd;
    this.device = pd.device;
    this.sendCq = this.device.createCq();
    this.recvCq = this.device.createCq({ depth });
    this.qp = pd.createQp({ sendCq: this.sendCq, recvCq: this.recvCq, ...qpOptions });
    this.device.on("event", (event) => this.#events.push(event));
  }

  /** A region of random bytes. */
  filled(length, rights) {
    const region = this.pd.alloc(length, rights);
    region.bytes.set(randomBytes(length));
    return region;
  }

  /** A region that a READ can land in. */
  landing(length) {
    return this.pd.alloc(length, { remoteWrite: this.device.query().capabilities.readNeedsRemoteWrite });
  }

  /** Posts a receive, and gives its region. */
  expect(id, length = 64) {
    const region = this.pd.alloc(length);
    assert.ok(this.qp.postRecv(id, region, 0, length));
    return region;
  }

  /** The next completions of the send queue, whatever their status. */
  sendResults(count = 1) {
    return this.#take(this.sendCq, count);
  }

  recvResults(count = 1) {
    return this.#take(this.recvCq, count);
  }

  /** The next completions of the send queue, which must be successes. */
  async sent(count = 1) {
    return succeeded(await this.sendResults(count));
  }

  async received(count = 1) {
    return succeeded(await this.recvResults(count));
  }

  /** The device's first event of a type, past or to come. */
  async event(type) {
    while (this.eventsSoFar(type).length === 0) await once(this.device, "event", { signal: this.#signal });
    return this.eventsSoFar(type)[0];
  }

  eventsSoFar(type) {
    return this.#events.filter((event) => event.type === type);
  }

  async #take(cq, count) {
    const wc = new Completions(1);
    const taken = [];
    while (taken.length < count) {
      if (cq.poll(wc) === 1) taken.push(describeCompletion(wc, 0));
      else await cq.ready({ signal: this.#signal });
    }
    return taken;
  }
}

function succeeded(completions) {
  for (const { error } of completions) assert.ifError(error);
  return completions;
}

/** Resolves when all that `from` has posted has been executed at `to`: a WRITE's completion may not say so. */
export async function settle(from, to) {
  to.qp.postRecv(999, null, 0, 0);
  from.qp.postSend(999, null, 0, 0);
  assert.equal((await to.received())[0].id, 999);
  assert.equal((await from.sent())[0].id, 999);
}
