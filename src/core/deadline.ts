import type { Clock } from '../util/clock.js';
import { listNames } from '../util/text.js';
import type { Engine } from './engine.js';

/**
 * The engine keeps to the deadline by itself. It is abandoned if it still runs this long after the deadline.
 */
const MARGIN_MS = 100;

/**
 * Calls `run`, which drives the engine, under one hard timer, so that the shutdown ends whatever the engine
 * does.
 *
 * @param isRehearsed Whether a test controls the shutdown. A test may pause it for any length of time.
 */
export function withinDeadline(
  engine: Engine,
  clock: Clock,
  isRehearsed: () => boolean,
  run: () => Promise<void>,
): Promise<void> {
  return new Promise((resolve) => {
    let cancel: () => void;
    // Options that arrive late may move the deadline, so the deadline is read again each second. The margin
    // has a timer of its own, so that the engine gets the whole margin even if a hook has blocked the event
    // loop.
    const arm = (): void => {
      const { left } = engine;
      cancel = left > 0 ? clock.after(Math.min(left, 1000), arm) : clock.after(MARGIN_MS, expire);
    };
    const expire = (): void => {
      if (isRehearsed()) return;
      const names = listNames(engine.unfinished);
      engine.fail(new Error(`the deadline has passed. Not finished: ${names}`));
      resolve();
    };
    arm();
    void run()
      .catch((error: unknown) => engine.fail(error))
      .then(() => resolve(cancel()));
  });
}
