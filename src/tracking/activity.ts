import { nextTurn, type Clock } from '../util/clock.js';

/** Work in progress that a shutdown can wait for. */
interface Activity {
  readonly isIdle: boolean;
  onIdle(): Promise<void>;
}

/** An activity that a shutdown can also name, and give up on. */
export interface Drainable extends Activity {
  /** The work that is still awaited. */
  names(): string[];
  /** Tells the work that its time is up. It still counts while it unwinds. */
  abort(reason: unknown): void;
  /** Stops counting the work that has begun, so that nothing waits for it a second time. It may say what is lost. */
  giveUp(): string | void;
  /**
   * For the report: names all that has not ended, also what was given up. That work then no longer
   * counts, so that an application which starts again does not answer for it a second time.
   */
  takeUnfinished(): string[];
}

/**
 * Resolves when all are idle at once, and still are a turn later: work often starts its successor
 * from a promise callback, just after it has ended.
 */
export async function idleTogether(
  activities: () => Iterable<Activity>,
  clock?: Clock,
): Promise<void> {
  let busy = [...activities()];
  do {
    await Promise.all(busy.map((activity) => activity.onIdle()));
    await nextTurn(clock);
    busy = [...activities()].filter((activity) => !activity.isIdle);
  } while (busy.length > 0);
}
