// Finds the timers that providers keep in their fields, as they do for a debounce.
import { clearTimeout, setTimeout } from 'node:timers';
import { searchFields } from '../integrations/field-search.js';
import { undecorated, type Provider, type Providers } from '../nest-compat/providers.js';
import { KNOWN_TIMER } from '../util/clock.js';
import { classNameOf } from '../util/shape.js';
import { ignore } from '../util/waiters.js';
import { ownerOf } from './running-calls.js';

/** The members that we use of Node's timer object, as they are in Node 20 to 26. */
export interface Timer {
  hasRef(): boolean;
  /** When the timer was set or refreshed, by the clock of the event loop. */
  readonly _idleStart: number;
  readonly _idleTimeout: number;
  /** Set for an interval. */
  readonly _repeat: number | null;
  /** Whether the timer was cleared, or has fired for the last time. */
  readonly _destroyed: boolean;
}

/** A timer inside an object of any other class is taken to be a driver's, such as that of an idle connection. */
const CONTAINERS = [undefined, 'Array', 'Map', 'Set'];

const isTimer = (found: object): found is Timer => Object.hasOwn(found, '_idleStart');

/** A timer does not count after `unref()`, which says that the process may end without it. */
export const isPending = (timer: Timer): boolean =>
  !timer._destroyed && timer.hasRef() && !(KNOWN_TIMER in timer);

/** The pending timers in a provider's fields. A driver that is itself a provider is left out. */
export function timersOf({ instance }: Provider, providers: Providers): Timer[] {
  const timers = new Set<Timer>();
  const visit = (found: object): boolean => {
    if (isTimer(found) && isPending(found)) timers.add(found);
    return !providers.nodeOf(found) && CONTAINERS.includes(classNameOf(found));
  };
  const root = undecorated(instance);
  if (ownerOf(root) || !classNameOf(root)) searchFields(root, new Map(), visit, isTimer);
  return [...timers];
}

/** Those of the timers that fire only once, and within `ms`. */
export function dueWithin(ms: number, timers: readonly Timer[]): Timer[] {
  if (timers.length === 0) return [];
  const probe = setTimeout(ignore, 1);
  const now = (probe as object as Timer)._idleStart;
  clearTimeout(probe);
  return timers.filter((one) => !one._repeat && one._idleStart + one._idleTimeout <= now + ms);
}
