export type Cancel = () => void;

/** Time, real or simulated, in milliseconds. */
export interface Clock {
  now(): number;
  /** Calls back once, no sooner than `delay` from now. */
  after(delay: number, callback: () => void): Cancel;
  /** Calls back once, as soon as others have had their turn. */
  soon(callback: () => void): void;
}

/** setTimeout takes no more. */
const LONGEST_TIMEOUT = 2 ** 31 - 1;

export const realClock: Clock = {
  now: () => performance.now(),
  after(delay, callback) {
    const timeout = setTimeout(callback, Math.min(Math.ceil(delay), LONGEST_TIMEOUT));
    return () => clearTimeout(timeout);
  },
  soon: (callback) => void setImmediate(callback),
};
