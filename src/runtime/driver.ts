import type { Counters } from "../base/counters.js";
import type { Random } from "../base/random.js";
import { NEVER } from "../base/timers.js";
import type { Link } from "../link/link.js";
import { RoceDevice } from "../providers/roce/device.js";
import type { Cancel, Clock } from "./clock.js";
import { publishTroubles } from "./diagnostics.js";

/** How many batches may be read ahead of an overdue timer, so that a flood cannot put timers off forever. */
const MAX_BATCHES_BEFORE_TIMERS = 256;

const TURNS_IN_ONE_GO = 4;

/** Joins an engine to its link and its clock: the one place that pumps packets, arms timers and sleeps. */
export class Driver {
  readonly engine: RoceDevice;
  readonly #link: Link;
  readonly #clock: Clock;
  #inTurn = false;
  #turnRequested = false;
  #closed = false;
  #alarmAt = NEVER;
  #cancelAlarm: Cancel | undefined;

  constructor(link: Link, clock: Clock, random: Random, counters: Counters) {
    this.#link = link;
    this.#clock = clock;
    this.engine = new RoceDevice({
      link: link.info,
      random,
      counters,
      join: (group) => link.join(group),
      requestTurn: () => {
        if (!this.#inTurn) this.#requestTurn();
      },
      emit: (batch) => link.send(batch, this.#inTurn ? this.engine.timers.now : clock.now()),
    });
    publishTroubles(this.engine);
    link.watch(() => this.#requestTurn());
  }

  /** Receives, fires timers and sends, once. */
  turn(): void {
    if (this.#closed) return;
    const { engine } = this;
    const { timers } = engine;
    this.#inTurn = true;
    timers.beginTurn(this.#clock.now());
    const received = this.#receive();
    if (timers.deadline <= timers.now) {
      // After a stall the answer that a timer is waiting for may already be in the socket.
      for (let batches = 0; received && batches < MAX_BATCHES_BEFORE_TIMERS; batches++) {
        engine.transmit();
        if (!this.#receive()) break;
      }
      timers.fireDue();
    }
    engine.transmit();
    timers.endTurn();
    this.#inTurn = false;
    if (received || engine.busy) this.#requestTurn();
    // What the link holds that is due already needs a turn, which is cheaper than an alarm.
    const held = this.#link.deadline;
    if (held <= timers.now) this.#requestTurn();
    this.#setAlarm(held <= timers.now ? timers.deadline : Math.min(timers.deadline, held));
  }

  /**
   * Does `work`, and then the turns that follow from it, without going back to the event loop in between. A message
   * between two QPs of one device takes three: to send it, to receive it, and to receive its ACK.
   */
  carryOut(work: () => void): void {
    const wasRequested = this.#turnRequested;
    // While this is set, asking for a turn schedules nothing.
    this.#turnRequested = true;
    try {
      work();
      for (let turns = 0; turns < TURNS_IN_ONE_GO && (turns === 0 || this.#hasWork); turns++) this.turn();
    } finally {
      this.#turnRequested = wasRequested;
    }
    if (this.#hasWork) this.#requestTurn();
  }

  /** A socket announces its own packets, so only those held in memory count. */
  get #hasWork(): boolean {
    return this.engine.busy || this.#link.deadline <= this.engine.timers.now;
  }

  /** Sends what the engine still owes, such as its goodbyes, and lets go of the link. */
  close(): void {
    this.turn();
    this.#closed = true;
    this.#cancelAlarm?.();
    this.#link.close();
  }

  #receive(): boolean {
    const batch = this.#link.receive(this.engine.timers.now);
    if (batch !== undefined) this.engine.receive(batch);
    return batch !== undefined;
  }

  #requestTurn(): void {
    if (this.#turnRequested) return;
    this.#turnRequested = true;
    this.#clock.soon(this.#takeRequestedTurn);
  }

  readonly #takeRequestedTurn = (): void => {
    this.#turnRequested = false;
    this.turn();
  };

  /** An alarm that is too early is left alone: it costs one empty turn, and moving it would cost more. */
  #setAlarm(deadline: number): void {
    if (deadline >= this.#alarmAt) return;
    this.#cancelAlarm?.();
    this.#alarmAt = deadline;
    this.#cancelAlarm = this.#clock.at(deadline, this.#ring);
  }

  readonly #ring = (): void => {
    this.#alarmAt = NEVER;
    this.turn();
  };
}
