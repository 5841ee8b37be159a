export const NEVER = Number.POSITIVE_INFINITY;

/** A reusable alarm. Times are in milliseconds. */
export class Timer {
  /** When it should fire. */
  deadline = NEVER;
  /** When the queue will next look at it: never later than the deadline. */
  queuedFor = NEVER;
  heapIndex = -1;

  constructor(readonly fire: () => void) {}
}

/**
 * The timers of one engine. It owns no clock: it is told the time when a turn begins.
 * Putting a timer off, as every ACK does, is one store; the heap catches up when the old time comes.
 */
export class Timers {
  /** When the current turn began, or between turns the last one. */
  now = 0;
  readonly #heap: Timer[] = [];
  /** Delays asked for between turns, when `now` is stale. They count from the next turn. */
  readonly #unanchored = new Map<Timer, number>();
  #inTurn = false;

  /** @param requestTurn Called when a timer is started between turns. */
  constructor(private readonly requestTurn: () => void) {}

  /** The earliest time at which a timer may fire. */
  get deadline(): number {
    return this.#heap.length > 0 ? this.#heap[0].queuedFor : NEVER;
  }

  beginTurn(now: number): void {
    this.now = now;
    this.#inTurn = true;
    if (this.#unanchored.size === 0) return;
    for (const [timer, delay] of this.#unanchored) this.setAt(timer, now + delay);
    this.#unanchored.clear();
  }

  endTurn(): void {
    this.#inTurn = false;
  }

  /** Starts or restarts a timer, during a turn or between two. */
  setAfter(timer: Timer, delay: number): void {
    if (this.#inTurn) {
      this.setAt(timer, this.now + delay);
      return;
    }
    this.#unanchored.set(timer, delay);
    this.requestTurn();
  }

  /** Starts, moves or (with NEVER) silences a timer. Only for use during a turn. */
  setAt(timer: Timer, deadline: number): void {
    timer.deadline = deadline;
    if (deadline >= timer.queuedFor) return;
    timer.queuedFor = deadline;
    if (timer.heapIndex < 0) timer.heapIndex = this.#heap.push(timer) - 1;
    this.#siftUp(timer);
  }

  /** Stops a timer and forgets it. */
  cancel(timer: Timer): void {
    this.#unanchored.delete(timer);
    timer.deadline = NEVER;
    this.#remove(timer);
  }

  fireDue(): void {
    while (this.deadline <= this.now) {
      const timer = this.#heap[0];
      this.#remove(timer);
      if (timer.deadline > this.now) {
        this.setAt(timer, timer.deadline);
      } else {
        timer.deadline = NEVER;
        timer.fire();
      }
    }
  }

  #remove(timer: Timer): void {
    if (timer.heapIndex < 0) return;
    const last = this.#heap[this.#heap.length - 1];
    this.#swap(timer, last);
    this.#heap.pop();
    timer.heapIndex = -1;
    timer.queuedFor = NEVER;
    if (last === timer) return;
    this.#siftUp(last);
    this.#siftDown(last);
  }

  #siftUp(timer: Timer): void {
    while (timer.heapIndex > 0) {
      const parent = this.#heap[(timer.heapIndex - 1) >> 1];
      if (parent.queuedFor <= timer.queuedFor) return;
      this.#swap(timer, parent);
    }
  }

  #siftDown(timer: Timer): void {
    const heap = this.#heap;
    for (let left = 2 * timer.heapIndex + 1; left < heap.length; left = 2 * timer.heapIndex + 1) {
      const rightIsEarlier = left + 1 < heap.length && heap[left + 1].queuedFor < heap[left].queuedFor;
      const child = heap[rightIsEarlier ? left + 1 : left];
      if (timer.queuedFor <= child.queuedFor) return;
      this.#swap(timer, child);
    }
  }

  #swap(a: Timer, b: Timer): void {
    const index = a.heapIndex;
    a.heapIndex = b.heapIndex;
    b.heapIndex = index;
    this.#heap[a.heapIndex] = a;
    this.#heap[b.heapIndex] = b;
  }
}
