import { defer, type Observable } from 'rxjs';
import type { Log } from '../core/log.js';
import type { ShutdownPlan } from '../core/plan/plan.js';
import type { Registry } from '../core/registry.js';
import type { ShutdownEvent } from '../core/report/events.js';
import type { ShutdownReport } from '../core/report/report.js';
import type { Run, ShutdownState } from '../core/run.js';
import {
  DEFAULT_HOOK,
  HOOK_CHECKS,
  type RegisterOptions,
  type ShutdownHook,
} from '../hooks/hook-options.js';
import type { Work } from '../tracking/in-flight.js';
import * as checks from '../util/option-checks.js';
import { messageOf } from '../util/text.js';
import { GuardedObservable } from './guarded-observable.js';
import {
  addSource,
  tooLateFor,
  track,
  type WorkSource,
  type WorkSourceOptions,
} from './work-source.js';

const REGISTER_CHECKS = { ...HOOK_CHECKS, owner: checks.object };

/** @internal */
export interface ServiceHost {
  readonly log: Log;
  readonly registry: Registry;
  readonly currentRun: () => Run;
}

/** The application's shutdown, to watch, add to or begin. Inject it anywhere. */
export class ShutdownService {
  /** The begin and the end of the shutdown, of each phase and of each step. It then completes. */
  readonly events$: Observable<ShutdownEvent>;
  readonly #host: ServiceHost;

  /** @internal */
  constructor(host: ServiceHost) {
    if (!host) {
      throw new Error(
        'ShutdownService comes from ShutdownModule: import that, and remove it from providers.',
      );
    }
    this.#host = host;
    this.events$ = new GuardedObservable(
      defer(() => this.#run.events),
      (error) => host.log.error(`A subscriber of events$ failed: ${messageOf(error)}`, error),
    );
  }

  /** @internal */
  get host(): ServiceHost {
    return this.#host;
  }

  /** `'draining'` from the moment that a shutdown begins. */
  get state(): ShutdownState {
    return this.#run.state;
  }

  /**
   * Fires when a shutdown begins, while traffic is still served. Use it to stop fetching new work,
   * and not to cancel work in hand.
   *
   * @example
   * while (!shutdown.stopping.aborted) await this.handleNext();
   */
  get stopping(): AbortSignal {
    return this.#run.stopping;
  }

  /** What the shutdown did. Set once it has ended. */
  get report(): ShutdownReport | undefined {
    return this.#run.shutdown?.report;
  }

  /**
   * Adds a hook, for what is neither a decorated method nor a factory's result. If its turn has passed, it runs next.
   *
   * @returns A function that removes the hook.
   * @example
   * shutdown.register(() => tracer.shutdown(), { name: 'tracer', phase: 'final' });
   */
  register(hook: ShutdownHook, options: RegisterOptions): () => void {
    const place = 'ShutdownService.register()';
    checks.callback()(hook, `${place}: the hook`);
    const given = checks.checkOptions(place, options, REGISTER_CHECKS, ['name']);
    this.#assertOpenFor(given.name);
    const step = { ...DEFAULT_HOOK, ...given, isHook: true, run: hook.bind(undefined) };
    return this.#host.registry.addStep(step);
  }

  /**
   * Makes a shutdown wait for `work`, which is given a signal for when its time is up. Once the
   * shutdown has ended, it rejects with `ShuttingDownError`.
   *
   * @example
   * shutdown.track('reindex', (signal) => search.reindex({ signal })).catch(report);
   */
  track<T>(name: string, work: Work<T>): Promise<T> {
    return track(this.#run, name, work);
  }

  /**
   * Adds a source of work, such as a queue: it is stopped in its phase, and its work is awaited.
   *
   * @example
   * const source = shutdown.addSource({ name: 'orders', stop: () => consumer.pause() });
   * consumer.on('message', (message) => source.track('order', handle(message)));
   */
  addSource(options: WorkSourceOptions): WorkSource {
    this.#assertOpenFor(options?.name);
    return addSource(this.#host.registry, this.#host.currentRun, options);
  }

  /** Shuts down and exits with 0. It returns at once, so a request or a hook may call it. */
  shutdown(detail?: unknown): void {
    this.#run.exit({ kind: 'manual', detail });
  }

  /** Shuts down and exits with 75, for the supervisor to start the process again. */
  restart(detail?: unknown): void {
    this.#run.exit({ kind: 'restart', detail });
  }

  /** Shuts down as after an uncaught exception: prints `error`, and exits with 1. */
  fail(error: unknown): void {
    this.#run.exit({ kind: 'crash', error });
  }

  /** What a shutdown would do from here: its steps, their order and their time limits. */
  plan(): ShutdownPlan {
    return this.#run.plan();
  }

  get #run(): Run {
    return this.#host.currentRun();
  }

  /** Throws if a step that is added now would never run. */
  #assertOpenFor(name: string): void {
    const { shutdown } = this.#run;
    if (shutdown && (shutdown.report || shutdown.leftMs <= 0)) throw tooLateFor(name);
  }
}
