/** Seeded choices (mulberry32). */
export class Chance {
  #state;

  constructor(seed) {
    this.#state = seed >>> 0;
  }

  /** A whole number from 0 up to, but not including, `bound`. */
  below(bound) {
    this.#state = (this.#state + 0x6d2b79f5) >>> 0;
    let x = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    x ^= x + Math.imul(x ^ (x >>> 7), x | 61);
    return Math.floor((((x ^ (x >>> 14)) >>> 0) / 2 ** 32) * bound);
  }

  oneIn(count) {
    return this.below(count) === 0;
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  /** From 1 to `most`, with small ones as likely as large ones. */
  size(most) {
    return 1 + this.below(Math.max(1, most >> this.below(12)));
  }

  seed() {
    return this.below(2 ** 32);
  }

  /** One for a concurrent task, whose choices then do not depend on who runs first. */
  fork() {
    return new Chance(this.seed());
  }
}
