import type { Drainable } from '../tracking/activity.js';
import { InFlight } from '../tracking/in-flight.js';
import { ignore } from '../util/waiters.js';
import { Phase } from './phase.js';
import type { Source, StopContext } from './source.js';

/** The sources of work of one run. */
export class Sources {
  /** What `ShutdownService.track()` counts. */
  readonly tracked = new InFlight();
  readonly #trackedSource: Source;
  readonly #added = new Set<Source>();
  /**
   * The result of each source's `stop`. It is kept here and not in the `Shutdown`, because a microservice's
   * own `close()` stops its source too (see drain-alone.ts).
   */
  readonly #stops = new Map<Source, Promise<unknown>>();
  /** The sources whose `stop` is running. */
  readonly #stopping = new Set<Source>();

  /** @param service The application's `ShutdownService`. */
  constructor(service?: object) {
    const work = this.tracked;
    this.#trackedSource = { name: 'tracked work', phase: Phase.Drain, work, holder: service };
  }

  get all(): Source[] {
    return [...this.#added, this.#trackedSource];
  }

  /** The work of all sources. Two sources may share theirs, and it is listed once. */
  get work(): Drainable[] {
    return [...new Set(this.all.map(({ work }) => work))];
  }

  /** Whether traffic is pushed to any source. */
  get isListening(): boolean {
    return this.all.some((source) => source.isListening?.() ?? source.phase === Phase.Intake);
  }

  has(source: Source): boolean {
    return this.#added.has(source) || source === this.#trackedSource;
  }

  add(source: Source): void {
    this.#added.add(source);
  }

  /**
   * Removes a source, so that its `stop` and `finish` will not be called. Its unfinished work counts as
   * tracked work.
   */
  remove(source: Source): void {
    const { work, name } = source;
    this.#stops.delete(source);
    if (!this.#added.delete(source) || work.isIdle) return;
    void work.onIdle().then(this.tracked.begin(name, (reason) => work.abort(reason)));
  }

  /** Calls the source's `stop`, the first time only. The source's step reports a rejection. */
  stop(source: Source, trigger: StopContext): Promise<unknown> {
    const known = this.#stops.get(source);
    if (known) return known;
    if (source.stop) this.#stopping.add(source);
    const call = async (): Promise<unknown> => source.stop?.(trigger);
    const stopped = call().finally(() => this.#stopping.delete(source));
    stopped.catch(ignore);
    this.#stops.set(source, stopped);
    return stopped;
  }

  /**
   * The names of the source's awaited work. If there is none and `stop` is still running, the name of `stop`.
   */
  pendingOf(source: Source): string[] {
    const names = source.work.names();
    return names.length === 0 && this.#stopping.has(source) ? [source.stopName ?? 'stop()'] : names;
  }
}
