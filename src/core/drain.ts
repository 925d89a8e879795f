import { idleTogether } from '../tracking/activity.js';
import type { Clock } from '../util/clock.js';
import { awaitedIn, Phase } from './phase.js';
import { amongHooks, SEQUENCE } from './sequence.js';
import type { Source, StopContext } from './source.js';
import type { Sources } from './sources.js';
import type { Place, ShutdownContext, Step } from './step.js';

/** How one shutdown stops the sources, and the steps in which it waits for their work. */
export class SourceDrain {
  readonly #sources: Sources;
  readonly #trigger: StopContext;
  readonly #clock: Clock;
  readonly #settleCalls: () => Promise<void>;
  #settling?: Promise<void>;

  /** @param settleCalls Waits for the undeclared work, which can give the sources more to do. */
  constructor(
    sources: Sources,
    trigger: StopContext,
    clock: Clock,
    settleCalls: () => Promise<void>,
  ) {
    this.#sources = sources;
    this.#trigger = trigger;
    this.#clock = clock;
    this.#settleCalls = settleCalls;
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
    const sources = this.#sources;
    // Sources inside the process, such as executors, can give each other work, so each waits until all are
    // idle.
    const isInside = !owner && phase === Phase.Drain;
    const builtIn = isInside ? SEQUENCE.insideSources : SEQUENCE.outsideSources;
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
      isDiscovered,
      quiet,
      reprieve,
      hasJobs,
      stopsIn: source.stop && phase,
      run: async () => {
        if (!sources.has(source)) return;
        const stopped = sources.stop(source, this.#trigger);
        // If `stop` fails, the work in hand is still awaited before the step fails.
        await stopped.catch(() => (drained = false));
        await (isInside ? this.#settle() : idleTogether(() => [work], this.#clock));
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

  /** The steps that wait for work which hooks have started after Drain. */
  laterSteps(): Step[] {
    const { workOfFlush, workOfClose, workOfNestHooks, workOfFinal } = SEQUENCE;
    return [workOfFlush, workOfClose, workOfNestHooks, workOfFinal].map((place: Place) => ({
      name: 'remaining work',
      ...place,
      quiet: true,
      run: () => this.#settle(),
      pending: () => this.#sources.work.flatMap((work) => work.names()),
      abort: (reason) => this.#sources.work.forEach((work) => work.abort(reason)),
      giveUp: () => this.#sources.work.flatMap((work) => work.giveUp() ?? []).join('; '),
    }));
  }

  /**
   * Resolves when all sources are idle together, and the wait for undeclared work is over. All callers share
   * one promise, so that they all see the same idle moment.
   */
  #settle(): Promise<void> {
    const settle = async (): Promise<void> => {
      do {
        await idleTogether(() => this.#sources.work, this.#clock);
        await this.#settleCalls();
      } while (!this.#sources.work.every((work) => work.isIdle));
      this.#settling = undefined;
    };
    return (this.#settling ??= settle());
  }
}
