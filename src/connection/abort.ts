import type { Cancel } from "../runtime/clock.js";

export interface AbortOptions {
  readonly signal?: AbortSignal;
}

/** A signal gets one listener however many requests share it: an EventTarget is slow with many, and warns. */
const callbacksOf = new WeakMap<AbortSignal, Set<() => void>>();

function runCallbacks({ target }: Event): void {
  for (const callback of callbacksOf.get(target as AbortSignal) ?? []) callback();
}

export function doNothing(): void {}

export function onAbort(signal: AbortSignal | undefined, callback: () => void): Cancel {
  if (signal === undefined) return doNothing;
  const callbacks = callbacksOf.get(signal) ?? new Set();
  callbacksOf.set(signal, callbacks);
  if (callbacks.size === 0) signal.addEventListener("abort", runCallbacks);
  callbacks.add(callback);
  return () => {
    callbacks.delete(callback);
    if (callbacks.size === 0) signal.removeEventListener("abort", runCallbacks);
  };
}

/** Stops waiting when the signal is aborted. The work itself goes on. */
export function abortable<Value>(work: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    const unwatch = onAbort(signal, () => {
      unwatch();
      reject(signal?.reason);
    });
    work.finally(unwatch).then(resolve, reject);
  });
}
