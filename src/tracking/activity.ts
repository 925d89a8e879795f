import { nextTurn, type Clock } from '../util/clock.js';
import type { Entry } from './entry.js';

/**
 * Is given each piece of work as it begins.
 *
 * @param wasQueued Whether the work was accepted before the shutdown, and has only waited for its turn.
 */
export type OnBegin = (entry: Entry, wasQueued?: boolean) => void;

/** Work in progress that a shutdown can wait for. */
interface Activity {
  readonly isIdle: boolean;
  onIdle(): Promise<void>;
}

/** An activity that a shutdown can also name, and give up on. */
export interface Drainable extends Activity {
  /**
   * Returns the entries of the running work, and calls `onBegin` for all that begins from now on. Without
   * `onBegin`, it stops those calls.
   */
  follow(onBegin?: OnBegin): Entry[];
  /** The names of the work that is still awaited. */
  names(): string[];
  /** Tells the work that its time is up. The work is still awaited while it unwinds. */
  abort(reason: unknown): void;
  /**
   * Stops awaiting the work that has begun, so that nothing waits for that work a second time. It may return
   * a description of what is lost.
   */
  giveUp(): string | void;
  /** For the report: the names of the work that was lost, and that the entries of `follow()` do not show. */
  readonly lost?: readonly string[];
  /**
   * For the report: returns the names of all work that has not ended, including work that was given up. That
   * work is then forgotten, so that an application which starts again does not report it a second time.
   */
  takeUnfinished(): string[];
}

/**
 * Resolves when all activities are idle at once, and are still idle one turn of the event loop later. The
 * extra turn is needed because work often starts its successor from a promise callback, just after it has
 * ended.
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
