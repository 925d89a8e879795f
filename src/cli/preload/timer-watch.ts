// Finds the timers whose work a shutdown may lose. docs/internals.md states the rules for users.
//
// A "closing hook" here is a hook of Close or Final that `stopFirst` has not moved. It runs after the drain, so
// a poller that it stops goes on fetching work all through the drain.
import { AsyncLocalStorage } from 'node:async_hooks';
import { isClosing } from '../../core/phase.js';
import type { ShutdownReport } from '../../core/report/report.js';
import type { Finding } from '../../core/report/verdict.js';
import type { Step } from '../../core/step.js';
import { groupBy } from '../../util/group-by.js';
import { classNameOf } from '../../util/shape.js';
import { formatMs } from '../../util/text.js';
import { WATCH_MS } from '../inspection-file.js';
import type { Inspected } from './inspected.js';
import { recorder, type RecordedTimer } from './recorder.js';
import { neverStopped, stillPending, stoppedLate } from './timer-findings.js';

/** Set while a hook runs. Its value is the callback that is given each timer which the hook clears. */
const inHook = new AsyncLocalStorage<(timer: RecordedTimer) => void>();

/**
 * Undoes a bundler's renaming of a class, such as `Poller2` or `_Poller`. A stack shows the changed name even
 * if the bundler preserves the class's `name` property.
 */
const sourceName = (name = ''): string => name.replace(/^_|\d+(?=\.|$)/g, '');

/**
 * Whether work may be lost with this timer: the application's code has caused it, or it repeats and is not
 * known to await nothing. This leaves out the timers that a driver sets for itself, such as one for an idle
 * connection, or a periodic check whose tick awaits nothing.
 */
const mayHoldWork = ({ frames, repeats, series }: RecordedTimer): boolean =>
  frames.some((frame) => !frame.package && !frame.isAsync) ||
  (repeats && (series.awaits || !series.hasTicked));

/** Follows the timers through the shutdown of one application. */
export class TimerWatch {
  /**
   * For each closing hook: the timers that it has cleared, and the repeating timers that its class had pending
   * when it began.
   */
  readonly #closingHooks = new Map<Step, Set<RecordedTimer>>();

  /** @param hasNoTraffic Whether the application gets no traffic, so that no timer belongs to a request. */
  constructor(
    private readonly app: Inspected,
    private readonly hasNoTraffic: boolean,
  ) {
    // A timer that a hook or a signal listener sets is that code's own time limit or wait, and is no finding.
    recorder.isExempt = () => Boolean(inHook.getStore() ?? app.processListeners.currentCall);
    recorder.onClear = (timer) => inHook.getStore()?.(timer);
  }

  /** Whether a timer is due soon whose next tick may show that it repeats, or that it fetches something. */
  get isWaitingForTick(): boolean {
    const isKnown = (timer: RecordedTimer): boolean =>
      timer.repeats && (timer.isOwn || timer.series.hasTicked);
    return this.#pending.some((timer) => timer.ms <= WATCH_MS && !isKnown(timer));
  }

  /** A line for each timer that the exit drops, also for the timers that give no finding. */
  get leftAtExit(): string[] {
    // This leaves out the library's own timers, which have no frames.
    return recorder.pending
      .filter(({ frames }) => frames.length > 0)
      .map((timer) => `${timer.repeats ? 'every' : 'after'} ${formatMs(timer.ms)}: ${timer.place}`);
  }

  /** Wraps a hook so that the timers which it sets or clears are noted. */
  follow(hook: Step): Step {
    const isClosingHook = isClosing(hook.phase) && !hook.stopsIn;
    const run: Step['run'] = (context) => {
      // A hook may stop a loop with a flag and clear no timer, so the repeating timers of its class count too.
      const className = sourceName(classNameOf(hook.owner));
      const isOfItsClass = (timer: RecordedTimer): boolean =>
        timer.repeats && timer.frames.some((frame) => sourceName(frame.className) === className);
      const timers = new Set(isClosingHook && className ? this.#pending.filter(isOfItsClass) : []);
      if (isClosingHook) this.#closingHooks.set(hook, timers);
      return inHook.run(
        (timer) => timers.add(timer),
        () => hook.run(context),
      );
    };
    return { ...hook, run };
  }

  findings(report: ShutdownReport): Finding[] {
    const pending = this.#pending;
    return [
      ...this.#stoppedLate(pending),
      ...(report.leftAtExit ? this.#droppedAtExit(pending, report) : []),
    ];
  }

  /** One finding for each closing hook that has stopped a timer which may fetch work. */
  #stoppedLate(pending: readonly RecordedTimer[]): Finding[] {
    const pendingAt = new Set(pending.map(({ place }) => place));
    return [...this.#closingHooks].flatMap(([hook, timers]) => {
      const timer = [...timers].find(
        (one) => this.#isRelevant(one) && this.#mayPoll(one) && !pendingAt.has(one.place),
      );
      return timer ? stoppedLate(timer, hook) : [];
    });
  }

  /** One finding for each place in the code whose timers the exit drops. */
  #droppedAtExit(pending: readonly RecordedTimer[], { work }: ShutdownReport): Finding[] {
    // The report already names a loop that has not stopped, so the loop's `sleep()` gets no second finding.
    // Neither does a timer of a call that the settings ignore.
    const named = new Set(
      [...work.map(({ name }) => name), ...this.app.settings.ignoredCalls].map(sourceName),
    );
    const isNamed = ({ frames }: RecordedTimer): boolean =>
      frames.some(({ label }) => named.has(sourceName(label)));
    const dropped = pending.filter((timer) => mayHoldWork(timer) && !isNamed(timer));
    return [...groupBy(dropped, ({ place }) => place)].map(([place, timers]) => {
      const repeating = timers.find(({ repeats }) => repeats);
      if (!repeating) return stillPending(timers[0]!, timers.length);
      const [hook] =
        [...this.#closingHooks].find(([, its]) => [...its].some((one) => one.place === place)) ??
        [];
      return neverStopped(repeating, timers.length, hook?.stopFirstName);
    });
  }

  get #pending(): RecordedTimer[] {
    return recorder.pending.filter((timer) => this.#isRelevant(timer));
  }

  /**
   * Whether a timer may become a finding. It may not if a package that an integration drains has set it,
   * directly or through other packages.
   */
  #isRelevant(timer: RecordedTimer): boolean {
    const frames = timer.frames;
    const firstOwn = frames.findIndex((frame) => !frame.package);
    const packages = frames
      .slice(0, firstOwn < 0 ? undefined : firstOwn)
      .map((frame) => frame.package);
    const isDrained = this.app.kits
      .filter(({ isOn, hasAttached }) => isOn && hasAttached)
      .flatMap(({ integration }) => [integration.package, ...(integration.timersIn ?? [])])
      .some((name) => packages.includes(name));
    return timer.matters && frames.length > 0 && !isDrained;
  }

  /** Whether the timer may belong to a poller, which fetches new work on each tick. */
  #mayPoll(timer: RecordedTimer): boolean {
    // With no traffic, an application's timer that has not fired yet cannot belong to a request, so it is
    // taken for a poller's that has not had the time to repeat.
    if (timer.isOwn) return timer.repeats || (this.hasNoTraffic && !timer.hasFired);
    // This leaves out a driver's heartbeat, which is slower, and its search for idle connections, which
    // awaits nothing.
    return timer.repeats && timer.ms <= WATCH_MS && timer.series.awaits;
  }
}
