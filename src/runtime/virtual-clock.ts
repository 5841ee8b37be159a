import { NEVER, Timer, Timers } from "../base/timers.js";
import { type Cancel, Clock } from "./clock.js";

/**
 * A clock that jumps from one callback to the next. It runs by itself, one instant for each turn of the event loop,
 * so promises settle between instants in the same order every time.
 */
export class VirtualClock extends Clock {
  readonly epoch = 0;
  readonly #timers = new Timers(() => {});
  #soon: (() => void)[] = [];
  #running = false;

  now(): number {
    return this.#timers.now;
  }

  at(time: number, callback: () => void): Cancel {
    const timer = new Timer(callback);
    this.#timers.setAt(timer, Math.max(time, this.now()));
    this.#keepRunning();
    return () => this.#timers.cancel(timer);
  }

  soon(callback: () => void): void {
    this.#soon.push(callback);
    this.#keepRunning();
  }

  /** Runs, without yielding, all that is due in the next `duration`. */
  advance(duration: number): void {
    const end = this.now() + duration;
    while (this.#nextTime <= end) this.#step();
    this.#timers.beginTurn(end);
  }

  get #nextTime(): number {
    return this.#soon.length > 0 ? this.now() : this.#timers.deadline;
  }

  #step(): void {
    this.#timers.beginTurn(this.#nextTime);
    const callbacks = this.#soon;
    this.#soon = [];
    for (const callback of callbacks) callback();
    this.#timers.fireDue();
  }

  #keepRunning(): void {
    if (this.#running || this.#nextTime === NEVER) return;
    this.#running = true;
    setImmediate(() => {
      this.#running = false;
      if (this.#nextTime !== NEVER) this.#step();
      this.#keepRunning();
    });
  }
}
