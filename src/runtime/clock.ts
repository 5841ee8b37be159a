export type Cancel = () => void;

/** Time, real or simulated, in milliseconds. */
export abstract class Clock {
  /** When `now` was 0, in milliseconds since 1970. */
  abstract readonly epoch: number;
  abstract now(): number;
  /** Calls back once, at about `time`. */
  abstract at(time: number, callback: () => void): Cancel;
  /** Calls back once, as soon as others have had their turn. */
  abstract soon(callback: () => void): void;

  after(delay: number, callback: () => void): Cancel {
    return this.at(this.now() + delay, callback);
  }
}

/** setTimeout takes no more. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export class RealClock extends Clock {
  readonly epoch = performance.timeOrigin;

  now(): number {
    return performance.now();
  }

  at(time: number, callback: () => void): Cancel {
    const timeout = setTimeout(callback, Math.max(1, Math.min(Math.ceil(time - this.now()), LONGEST_TIMEOUT_MS)));
    return () => clearTimeout(timeout);
  }

  soon(callback: () => void): void {
    setImmediate(callback);
  }
}
