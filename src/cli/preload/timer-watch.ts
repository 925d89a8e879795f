// Finds the timers behind which work may be lost. docs/check.md states the rules for users.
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

/** Inside a hook, what takes the timers that it clears. */
const inHook = new AsyncLocalStorage<(timer: RecordedTimer) => void>();

/** A stack has the name that a bundler has given a class, such as `Poller2` or `_Poller`, even if it keeps `name`. */
const unbundled = (name = ''): string => name.replace(/^_|\d+(?=\.|$)/g, '');

/** A driver sets timers for itself, which hold none: one for an idle connection, or a check whose tick awaits nothing. */
const mayHoldWork = ({ frames, repeats, series }: RecordedTimer): boolean =>
  frames.some((frame) => !frame.package && !frame.isAsync) ||
  (repeats && (series.awaits || !series.hasTicked));

/** Follows the timers through the shutdown of one application. */
export class TimerWatch {
  /** For each hook that runs late, the timers that it has cleared, or that its class was waiting on. */
  readonly #ofHooks = new Map<Step, Set<RecordedTimer>>();

  /** @param isIdle Whether the application gets no traffic, so that no timer is a request's. */
  constructor(
    private readonly app: Inspected,
    private readonly isIdle: boolean,
  ) {
    // What a hook or a signal listener sets is its own time limit, or its own wait.
    recorder.isExempt = () => Boolean(inHook.getStore() ?? app.processListeners.currentCall);
    recorder.onClear = (timer) => inHook.getStore()?.(timer);
  }

  /** Whether a timer is due soon whose next tick may show that it repeats, or that it fetches something. */
  get awaitsTick(): boolean {
    const isKnown = (timer: RecordedTimer): boolean =>
      timer.repeats && (timer.isOwn || timer.series.hasTicked);
    return this.#pending.some((timer) => timer.ms <= WATCH_MS && !isKnown(timer));
  }

  /** A line for each timer that the exit drops, also for those that are no finding. */
  get allLeft(): string[] {
    // A timer of this library has no frames.
    return recorder.pending
      .filter(({ frames }) => frames.length > 0)
      .map((timer) => `${timer.repeats ? 'every' : 'after'} ${formatMs(timer.ms)}: ${timer.place}`);
  }

  /** The same hook. What it does to timers is noted. */
  follow(hook: Step): Step {
    const isLate = isClosing(hook.phase) && !hook.stopsIn;
    const run: Step['run'] = (context) => {
      // A hook may stop a loop with a flag, and clear nothing.
      const className = unbundled(classNameOf(hook.owner));
      const isOfItsClass = (timer: RecordedTimer): boolean =>
        timer.repeats && timer.frames.some((frame) => unbundled(frame.className) === className);
      const timers = new Set(isLate && className ? this.#pending.filter(isOfItsClass) : []);
      if (isLate) this.#ofHooks.set(hook, timers);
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
      ...(report.leftAtExit ? this.#left(pending, report) : []),
    ];
  }

  /** One for each hook after which a timer that may fetch work has ended. */
  #stoppedLate(pending: readonly RecordedTimer[]): Finding[] {
    const pendingAt = new Set(pending.map(({ place }) => place));
    return [...this.#ofHooks].flatMap(([hook, timers]) => {
      const timer = [...timers].find(
        (one) => this.#counts(one) && this.#mayPoll(one) && !pendingAt.has(one.place),
      );
      return timer ? stoppedLate(timer, hook) : [];
    });
  }

  /** One for each place in the code whose timers the exit drops. */
  #left(pending: readonly RecordedTimer[], { work }: ShutdownReport): Finding[] {
    // The report names a loop that has not stopped, and its `sleep()` is no second finding.
    const named = new Set(
      [...work.map(({ name }) => name), ...this.app.settings.ignoredCalls].map(unbundled),
    );
    const isNamed = ({ frames }: RecordedTimer): boolean =>
      frames.some(({ label }) => named.has(unbundled(label)));
    const dropped = pending.filter((timer) => mayHoldWork(timer) && !isNamed(timer));
    return [...groupBy(dropped, ({ place }) => place)].map(([place, timers]) => {
      const repeating = timers.find(({ repeats }) => repeats);
      if (!repeating) return stillPending(timers[0]!, timers.length);
      const [hook] =
        [...this.#ofHooks].find(([, its]) => [...its].some((one) => one.place === place)) ?? [];
      return neverStopped(repeating, timers.length, hook?.stopFirstName);
    });
  }

  get #pending(): RecordedTimer[] {
    return recorder.pending.filter((timer) => this.#counts(timer));
  }

  /** It does not if a package that is drained has set it, directly or through other packages. */
  #counts(timer: RecordedTimer): boolean {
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

  #mayPoll(timer: RecordedTimer): boolean {
    // With no traffic, a timer of the application that has not had the time to repeat is no request's.
    if (timer.isOwn) return timer.repeats || (this.isIdle && !timer.hasFired);
    // A driver's heartbeat is slower, and its search for idle connections awaits nothing.
    return timer.repeats && timer.ms <= WATCH_MS && timer.series.awaits;
  }
}
