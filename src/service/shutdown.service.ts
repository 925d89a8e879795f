import { defer, type Observable } from 'rxjs';
import type { Log } from '../core/log.js';
import type { ShutdownPlan } from '../core/plan/plan.js';
import type { Registry } from '../core/registry.js';
import type { ShutdownEvent } from '../core/report/events.js';
import type { ShutdownReport } from '../core/report/report.js';
import type { AppRun, ShutdownState } from '../core/app-run.js';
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
  tooLateError,
  track,
  type WorkSource,
  type WorkSourceOptions,
} from './work-source.js';

const REGISTER_CHECKS = { ...HOOK_CHECKS, owner: checks.object };

/** @internal */
export interface ServiceHost {
  readonly log: Log;
  readonly registry: Registry;
  readonly currentRun: () => AppRun;
}

/** Lets you watch the application's shutdown, add hooks and work to it, or begin it. Inject it anywhere. */
export class ShutdownService {
  /** Emits when the shutdown, each phase and each step begins and ends. It completes after the shutdown. */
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

  /** The application's state. It is `'draining'` from the moment that a shutdown begins until it has ended. */
  get state(): ShutdownState {
    return this.#run.state;
  }

  /**
   * Fires when a shutdown begins, while traffic is still served. Use it to stop fetching new work, and not to
   * cancel work that is in progress.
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
   * Adds a hook, for clean-up that neither `@PreDestroy()` nor `withPreDestroy()` can declare. If a running
   * shutdown has already passed the hook's place in the order, the hook runs next.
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
   * Makes a shutdown wait for `work`. If `work` is a function, it is given a signal that fires when its time
   * is up. Once the shutdown has ended, `track()` rejects with `ShuttingDownError`.
   *
   * @example
   * shutdown.track('reindex', (signal) => search.reindex({ signal })).catch(report);
   */
  track<T>(name: string, work: Work<T>): Promise<T> {
    return track(this.#run, name, work);
  }

  /**
   * Adds a source of work, such as a queue. A shutdown stops the source in its `phase`, and waits for its
   * work.
   *
   * @example
   * const source = shutdown.addSource({ name: 'orders', stop: () => consumer.pause() });
   * consumer.on('message', (message) => source.track('order', handle(message)));
   */
  addSource(options: WorkSourceOptions): WorkSource {
    this.#assertOpenFor(options?.name);
    return addSource(this, this.#host, options);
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

  /**
   * What a shutdown would do if it began now, or has left to do: the steps, their order and their time
   * limits.
   */
  plan(): ShutdownPlan {
    return this.#run.plan();
  }

  get #run(): AppRun {
    return this.#host.currentRun();
  }

  /** Throws if a step that is added now would never run. */
  #assertOpenFor(name: string): void {
    const { shutdown } = this.#run;
    if (shutdown && (shutdown.report || shutdown.leftMs <= 0)) throw tooLateError(name);
  }
}
