import type { Clock } from '../util/clock.js';
import { listNames } from '../util/text.js';
import type { Engine } from './engine.js';

/** The engine keeps to the deadline by itself. If it has not ended this long after it, it is abandoned. */
const MARGIN_MS = 100;

/**
 * Runs the engine behind one hard timer, so that the shutdown ends whatever the engine does.
 *
 * @param isRehearsed Whether a test controls the shutdown, which may pause it for any time.
 */
export function withinDeadline(
  engine: Engine,
  clock: Clock,
  isRehearsed: () => boolean,
  run: () => Promise<void>,
): Promise<void> {
  return new Promise((resolve) => {
    let cancel: () => void;
    // Options that arrive late may move the deadline, so it is looked at again each second. The
    // margin is a timer of its own, so that it is left even if a hook has blocked the event loop.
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
