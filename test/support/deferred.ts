import { setImmediate } from 'node:timers/promises';

export function deferred<T = void>() {
  let resolve: (value: T) => void;
  let reject: (error: unknown) => void;
  const promise = new Promise<T>((...settle) => ([resolve, reject] = settle));
  return { promise, resolve, reject };
}

export const forever = () => new Promise<never>(() => {});

/** Rejects with the signal's reason when it fires. */
export const untilAborted = (signal: AbortSignal) =>
  new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

/** Takes a few turns of the event loop, so that a shutdown which does not wait for it goes on first. */
export async function turns() {
  for (let turn = 0; turn < 50; turn++) await setImmediate();
}
