import { ShuttingDownError } from '../engine/errors.js';
import type { ShutdownEvent } from '../engine/events.js';
import * as checks from '../engine/option-checks.js';
import { awaitedIn, Phase } from '../engine/phase.js';
import { END_OF_PHASE, Stage, type Step } from '../engine/step.js';
import { oneLine } from '../engine/text.js';
import { idleTogether, ignore, onAbort, type Activity } from '../work/activity.js';
import { InFlight, type Work } from '../work/in-flight.js';
import { kindOf } from '../work/kind.js';
import type { TaskExecutor } from '../work/task-executor.js';
import { ExecutorDrain } from './executor-drain.js';
import type { Extension, Host } from './extension.js';
import type { Provider } from './internals/providers.js';
import { sourceSettings, type WorkSource, type WorkSourceOptions } from './work-source.js';

/** After every Drain hook of priority 0 or more, any of which may still add work. */
const AFTER_DRAIN_HOOKS = { phase: Phase.Drain, priority: 0, stage: Stage.AfterHooks };

const checkWork = checks.check(
  'a promise or a function',
  (work) => typeof work === 'function' || typeof (work as Promise<unknown>)?.then === 'function',
);

/** Drains executors, tracked work and work sources, each of which can give the others more to do. */
export class WorkDrain implements Extension {
  serves = false;
  listens = false;
  readonly #host: Host;
  readonly #tracked = new InFlight();
  readonly #counted = [this.#tracked];
  readonly #executors: Activity[] = [];
  #settling?: Promise<void>;
  #isClosed = false;

  constructor(host: Host) {
    this.#host = host;
  }

  track<T>(name: string, work: Work<T>, into: InFlight = this.#tracked): Promise<T> {
    checks.text(name, 'track(): the name');
    checkWork(work, `track(): the work named ${oneLine(name)}`);
    if (!this.#isClosed) return into.track(name, work);
    return Promise.reject(
      new ShuttingDownError(`${oneLine(name)} was refused: the application is closing.`),
    );
  }

  addSource(options: WorkSourceOptions): WorkSource {
    const { name, phase, stop, finish, timeout } = sourceSettings(options);
    const work = new InFlight();
    const isInternal = phase === Phase.Drain;
    const stopped = new Promise((resolve) => {
      const callStop = (): void => resolve((async () => stop?.())());
      const begin = this.#host.beginOf(phase);
      // The caller has yet to get the source that its `stop` may use.
      if (begin.aborted) queueMicrotask(callStop);
      else onAbort(begin, callStop);
    });
    const hasStopped = stopped.then(ignore, ignore);
    let ownPart = stop && ['stop()'];
    void hasStopped.then(() => (ownPart = undefined));

    this.#host.addStep({
      name,
      timeout,
      ...(isInternal
        ? AFTER_DRAIN_HOOKS
        : { phase: awaitedIn(phase), priority: 0, stage: Stage.Beside }),
      run: async (context) => {
        onAbort(context.signal, (reason) => work.abort(reason));
        await hasStopped;
        await (isInternal ? this.#settled() : idleTogether(() => [work]));
        ownPart = finish && ['finish()'];
        await finish?.(context);
        await stopped;
      },
      pending: () => (work.isIdle ? (ownPart ?? []) : work.names()),
      giveUp: () => work.forget(),
    });
    this.#counted.push(work);
    this.serves ||= !isInternal;
    this.listens ||= phase === Phase.Intake;
    return {
      track: (label, task) => this.track(label, task, work),
      begin: (label) => work.begin(label),
    };
  }

  onProviders(providers: readonly Provider[]): void {
    for (const { instance, token } of providers) {
      if (kindOf(instance) !== 'executor') continue;
      const drain = new ExecutorDrain(instance as TaskExecutor, token, this.#host);
      this.#executors.push(drain);
      this.#host.addStep({ ...AFTER_DRAIN_HOOKS, ...drain.step(() => this.#settled()) });
    }
  }

  onEvent(event: ShutdownEvent): void {
    this.#isClosed ||= event.type === 'phase-end' && event.phase === Phase.Flush;
  }

  steps(): Step[] {
    const lastCall = { phase: Phase.Flush, priority: END_OF_PHASE, stage: Stage.Last, quiet: true };
    return [
      { ...AFTER_DRAIN_HOOKS, ...this.#waitFor(() => [this.#tracked]) },
      { ...lastCall, ...this.#waitFor(() => this.#counted) },
    ];
  }

  #waitFor(counted: () => InFlight[]): Pick<Step, 'name' | 'run' | 'pending' | 'giveUp'> {
    return {
      name: 'tracked work',
      run: ({ signal }) => {
        onAbort(signal, (reason) => counted().forEach((work) => work.abort(reason)));
        return this.#settled();
      },
      pending: () => counted().flatMap((work) => work.names()),
      giveUp: () => counted().forEach((work) => work.forget()),
    };
  }

  /** All who wait share one promise, so that they all see the same idle moment. */
  #settled(): Promise<void> {
    return (this.#settling ??= idleTogether(() => [...this.#counted, ...this.#executors]).then(
      () => (this.#settling = undefined),
    ));
  }
}
