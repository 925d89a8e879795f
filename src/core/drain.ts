import { idleTogether } from '../tracking/activity.js';
import type { Clock } from '../util/clock.js';
import type { LaterLimits } from './application-parts.js';
import type { Engine } from './engine.js';
import { awaitedIn, Phase } from './phase.js';
import { amongHooks, SEQUENCE } from './sequence.js';
import type { Source, StopContext } from './source.js';
import type { Sources } from './sources.js';
import type { Place, ShutdownContext, Step } from './step.js';

/** How one shutdown stops the sources, and the steps in which it waits for their work. */
export class SourceDrain implements LaterLimits {
  readonly #sources: Sources;
  readonly #trigger: StopContext;
  readonly #clock: Clock;
  readonly #engine: Engine;
  readonly #awaitWork: () => Promise<void>;
  /** The sources for which `limit()` is running a step, each with whether the step's time is up. */
  readonly #limited = new Map<Source, boolean>();
  #settling?: Promise<void>;

  /** @param awaitWork Drain's wait for all work in the ledger. */
  constructor(
    sources: Sources,
    trigger: StopContext,
    clock: Clock,
    engine: Engine,
    awaitWork: () => Promise<void>,
  ) {
    this.#sources = sources;
    this.#trigger = trigger;
    this.#clock = clock;
    this.#engine = engine;
    this.#awaitWork = awaitWork;
  }

  get isGivingUp(): boolean {
    return [...this.#limited.values()].includes(true);
  }

  /** Tells the sources of this phase to stop. */
  stop(phase: Phase): void {
    for (const source of this.#sources.all) {
      if (source.phase === phase && !source.place) void this.#sources.stop(source, this.#trigger);
    }
  }

  /**
   * The step that waits for a source's work, and the step of its `finish` if it has one. Both do nothing once
   * the source has been removed.
   */
  stepsOf(source: Source): Step[] {
    const { name, phase, work, timeout, owner, finish, isDiscovered, quiet, reprieve, hasJobs } =
      source;
    const hasRequests = phase === Phase.Intake && !owner && !source.place;
    // The request in which a crash has happened never ends, and the process is needed again.
    const hasCrashed = this.#trigger.reason.kind === 'crash';
    const requestsMs = hasRequests && hasCrashed ? this.#trigger.budget.graceMs : Infinity;
    const sources = this.#sources;
    // Sources inside the process, such as executors, can give each other work, so each waits until all are
    // idle.
    const isBackground = !owner && phase === Phase.Drain;
    const builtIn = isBackground ? SEQUENCE.backgroundWork : SEQUENCE.incomingWork;
    const common = {
      ...(owner ? amongHooks(awaitedIn(phase)) : (source.place ?? builtIn)),
      timeout,
      // Without a provider, the source itself is the owner, so that `finish` follows the wait. A worker's
      // step runs beside its provider's hooks.
      owner: owner ?? source,
      concurrent: owner !== undefined,
    };
    let drained = true;
    const wait: Step = {
      name,
      ...common,
      ...(requestsMs < (timeout ?? Infinity) && { timeout: requestsMs, isTimeoutFixed: true }),
      isDiscovered,
      quiet,
      reprieve,
      hasJobs,
      waitName: source.waitName,
      stopsIn: source.stop && phase,
      run: async () => {
        if (!sources.has(source)) return;
        const stopped = sources.stop(source, this.#trigger);
        // If `stop` fails, the work in hand is still awaited before the step fails.
        await stopped.catch(() => (drained = false));
        await (isBackground ? this.#settle() : idleTogether(() => [work], this.#clock));
        await stopped;
      },
      pending: () => sources.pendingOf(source),
      abort(reason) {
        drained &&= sources.pendingOf(source).length === 0;
        work.abort(reason);
      },
      giveUp: () => work.giveUp(),
    };
    if (!finish) return [wait];
    const run = ({ signal, reason }: ShutdownContext): unknown =>
      sources.has(source) && finish({ signal, reason, drained });
    const differences = Object.getOwnPropertyDescriptors(source.finishStep ?? {});
    return [wait, Object.defineProperties({ name: `${name} finish`, ...common, run }, differences)];
  }

  /** Runs the source's wait once more, as a step that the plan does not list. */
  limit(source: Source): void {
    if (this.#limited.has(source)) return;
    const engine = this.#engine;
    const [wait, finish] = this.stepsOf(source);
    const { phase } = engine;
    const run = (): Promise<void> => idleTogether(() => [source.work], this.#clock);
    const abort = (reason: unknown): void => (
      this.#limited.set(source, true),
      wait!.abort!(reason)
    );
    const steps = async (): Promise<void> => {
      await engine.runStep({ ...wait!, phase, quiet: true, isAside: true, run, abort });
      if (this.#limited.get(source) && source.finishesAgain)
        await engine.runStep({ ...finish!, phase });
      this.#limited.delete(source);
    };
    this.#limited.set(source, false);
    void steps();
  }

  /** The steps that wait for work which hooks have started after Drain. */
  laterSteps(): Step[] {
    const { workOfFlush, workOfClose, workOfNestHooks, workOfFinal } = SEQUENCE;
    return [workOfFlush, workOfClose, workOfNestHooks, workOfFinal].map((place: Place) => ({
      name: 'remaining work',
      ...place,
      quiet: true,
      run: () => this.#settle(),
      pending: () => [],
    }));
  }

  /** All callers share one wait, so that they all see the same idle moment. */
  #settle(): Promise<void> {
    return (this.#settling ??= this.#awaitWork().finally(() => (this.#settling = undefined)));
  }
}
