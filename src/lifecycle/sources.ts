import { ShuttingDownError } from '../engine/errors.js';
import { awaitedIn, Phase } from '../engine/phase.js';
import { isPlainClose, type ShutdownReason } from '../engine/reason.js';
import type { Place, Step } from '../engine/step.js';
import { idleTogether, type Drainable } from '../tracking/activity.js';
import { InFlight, type Work } from '../tracking/in-flight.js';
import { Source } from '../tracking/source.js';
import { hasFakeTimers } from '../util/clock.js';
import { oneLine } from '../util/text.js';
import type { Feature, Host } from './feature.js';
import { amongHooks, SEQUENCE } from './sequence.js';
import type { UndeclaredWork } from './undeclared/undeclared-work.js';

/** How long a test's `close()` waits for the work of a source that the user has not declared. */
export const BRIEF_CLOSE_MS = 2000;

export interface SourcesHost extends Pick<Host, 'settings' | 'state' | 'beginOf' | 'addStep'> {
  readonly undeclared: UndeclaredWork;
  /** Set from the trigger on. */
  readonly reason: ShutdownReason | undefined;
  /** Whether providers are being built. What they add then serves every shutdown, not only the next. */
  readonly isBuilding: boolean;
}

/** An application's sources of work, each of which can give the others more to do. */
export class Sources implements Feature {
  /** What `ShutdownService.track()` counts. */
  readonly tracked = new InFlight();
  /** Consumers that something drains already, and that no integration is to take. */
  readonly claimed = new WeakSet<object>();
  readonly #host: SourcesHost;
  readonly #sources = new Map<Source, { readonly lasts: boolean }>();
  #settling?: Promise<void>;

  constructor(host: SourcesHost) {
    this.#host = host;
    const source = new Source({ name: 'tracked work', phase: Phase.Drain }, this.tracked);
    this.#sources.set(source, { lasts: true });
  }

  get all(): Source[] {
    return [...this.#sources.keys()];
  }

  get isListening(): boolean {
    return this.all.some(
      ({ options }) => options.isListening?.() ?? options.phase === Phase.Intake,
    );
  }

  get isService(): boolean {
    return (
      this.isListening ||
      this.all.some(({ options }) => options.isService ?? options.phase !== Phase.Drain)
    );
  }

  /** Whether this is a test's `close()`, for which Nest alone would not wait at all. */
  get isHurried(): boolean {
    const { reason, settings } = this.#host;
    return reason !== undefined && isPlainClose(reason) && (settings.isTesting || hasFakeTimers());
  }

  /** Adds a source, unless it is there. During a shutdown it catches up with the others. */
  add<S extends Source>(source: S): S {
    if (this.#sources.has(source)) return source;
    const host = this.#host;
    source.reset();
    this.#sources.set(source, { lasts: host.isBuilding });
    if (host.beginOf(Phase.Announce).aborted) {
      for (const step of this.stepsFor(source)) host.addStep(step);
    }
    // The caller has yet to get the source, which its `stop` may use.
    if (host.beginOf(source.options.phase).aborted) {
      void Promise.resolve(host.reason!).then((reason) => void source.stop(reason));
    }
    return source;
  }

  /** Its `stop` and `finish` will not be called. Work that it has in hand counts as tracked work. */
  remove(source: Source): void {
    if (!this.#sources.delete(source)) return;
    const { work, options } = source;
    if (work.isIdle) return;
    void work.onIdle().then(this.tracked.begin(options.name, (reason) => work.abort(reason)));
  }

  claim(consumer: object): void {
    this.claimed.add(consumer);
    for (const source of this.all) if (source.options.subject === consumer) this.remove(source);
  }

  track<T>(name: string, work: Work<T>, into: InFlight = this.tracked): Promise<T> {
    if (this.#host.state !== 'stopped') return into.track(name, work);
    return Promise.reject(
      new ShuttingDownError(`${oneLine(name)} was refused: the shutdown is over.`),
    );
  }

  /** Tells the sources of this phase to stop. */
  stop(phase: Phase, reason: ShutdownReason): void {
    for (const source of this.all) if (source.options.phase === phase) void source.stop(reason);
  }

  steps(): Step[] {
    // Tracked work comes last, after the executors.
    const [tracked, ...others] = this.all;
    const steps = [...others, tracked!].flatMap((source) => this.stepsFor(source));
    const lastCall: Omit<Step, keyof Place> = {
      name: 'remaining work',
      quiet: true,
      run: () => this.settled(),
      pending: () => this.#work().flatMap((work) => work.names()),
      abort: (reason) => this.#work().forEach((work) => work.abort(reason)),
      giveUp: () => this.#work().forEach((work) => work.giveUp()),
    };
    const { workOfFlush, workOfClose, workOfNestHooks, workOfFinal } = SEQUENCE;
    const places = [workOfFlush, workOfClose, workOfNestHooks, workOfFinal];
    return [...steps, ...places.map((place) => ({ ...lastCall, ...place }))];
  }

  stepsFor(source: Source): Step[] {
    const { phase, owner, isFound } = source.options;
    const [wait, ...rest] = owner
      ? source.steps(amongHooks(awaitedIn(phase)))
      : phase === Phase.Drain
        ? source.steps(SEQUENCE.insideSources, () => this.settled())
        : source.steps(SEQUENCE.outsideSources);
    const endsByMs = isFound && this.isHurried ? BRIEF_CLOSE_MS : undefined;
    const steps = [Object.assign(wait!, { endsByMs }), ...rest];
    for (const step of steps) {
      const { run } = step;
      step.run = (context) => this.#sources.has(source) && run(context);
    }
    return steps;
  }

  stillRunning(): string[] {
    return this.#work().flatMap((work) => work.unfinished());
  }

  /**
   * Resolves when all sources are idle together, and the undeclared work has had its wait.
   * All who wait share one promise, so that they all see the same idle moment.
   */
  settled(): Promise<void> {
    const settle = async (): Promise<void> => {
      const { waits } = this.#host.undeclared;
      do {
        await idleTogether(() => this.#work());
        await waits.settle();
      } while (!this.#work().every((work) => work.isIdle));
      this.#settling = undefined;
    };
    return (this.#settling ??= settle());
  }

  onReopen(): void {
    for (const [source, { lasts }] of this.#sources) {
      if (source.work instanceof InFlight) source.work.forget();
      if (lasts) source.reset();
      else this.#sources.delete(source);
    }
  }

  #work(): Drainable[] {
    return this.all.map(({ work }) => work);
  }
}
