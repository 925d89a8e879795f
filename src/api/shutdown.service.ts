import { defer, type Observable } from 'rxjs';
import type { ShutdownEvent } from '../engine/events.js';
import type { ShutdownPlan } from '../engine/plan.js';
import type { ShutdownReport } from '../engine/report.js';
import type { Coordinator } from '../lifecycle/coordinator.js';
import type { ShutdownState } from '../lifecycle/feature.js';
import type { Work } from '../tracking/in-flight.js';
import * as checks from '../util/option-checks.js';
import { messageOf } from '../util/text.js';
import { GuardedObservable } from './guarded-observable.js';
import {
  DEFAULT_HOOK,
  HOOK_CHECKS,
  type RegisterOptions,
  type ShutdownHook,
} from './hook-options.js';
import { addSource, track, type WorkSource, type WorkSourceOptions } from './work-source.js';

const REGISTER_CHECKS = { ...HOOK_CHECKS, owner: checks.object };

/** The application's shutdown, to watch, add to or begin. Inject it anywhere. */
export class ShutdownService {
  /** The begin and the end of the shutdown, of each phase and of each step. It then completes. */
  readonly events$: Observable<ShutdownEvent>;
  readonly #coordinator: Coordinator;

  /** @internal */
  constructor(coordinator: Coordinator) {
    if (!coordinator) {
      throw new Error(
        'ShutdownService comes from ShutdownModule: import that, and remove it from providers.',
      );
    }
    this.#coordinator = coordinator;
    this.events$ = new GuardedObservable(
      defer(() => coordinator.round.events),
      (error) =>
        coordinator.log.error(`A subscriber of events$ failed: ${messageOf(error)}`, error),
    );
  }

  /** @internal */
  get coordinator(): Coordinator {
    return this.#coordinator;
  }

  /** `'draining'` from the moment that a shutdown begins. */
  get state(): ShutdownState {
    return this.#coordinator.state;
  }

  /**
   * Fires when a shutdown begins, while traffic is still served. Use it to stop fetching new work,
   * and not to cancel work in hand.
   *
   * @example
   * while (!shutdown.stopping.aborted) await this.handleNext();
   */
  get stopping(): AbortSignal {
    return this.#coordinator.stopping;
  }

  /** What the shutdown did. Set once it has ended. */
  get report(): ShutdownReport | undefined {
    return this.#coordinator.round.report;
  }

  /**
   * Adds a hook, for what cannot be decorated. If its turn has passed, it runs next.
   *
   * @returns A function that removes the hook.
   * @example
   * shutdown.register(() => pool.end(), { name: 'pool', owner: pool });
   */
  register(hook: ShutdownHook, options: RegisterOptions): () => void {
    const place = 'ShutdownService.register()';
    checks.callback()(hook, `${place}: the hook`);
    const given = checks.checkOptions(place, options, REGISTER_CHECKS, ['name']);
    this.#coordinator.assertOpenFor(given.name);
    const step = { ...DEFAULT_HOOK, ...given, run: hook.bind(undefined) };
    return this.#coordinator.addStep(this.#coordinator.asHook(step));
  }

  /**
   * Makes a shutdown wait for `work`, which is given a signal for when its time is up. Once the
   * shutdown has ended, it rejects with `ShuttingDownError`.
   *
   * @example
   * shutdown.track('reindex', (signal) => search.reindex({ signal })).catch(report);
   */
  track<T>(name: string, work: Work<T>): Promise<T> {
    return track(this.#coordinator.sources, name, work);
  }

  /**
   * Adds a source of work, such as a queue: it is stopped in its phase, and its work is awaited.
   *
   * @example
   * const source = shutdown.addSource({ name: 'orders', stop: () => consumer.pause() });
   * consumer.on('message', (message) => source.track('order', handle(message)));
   */
  addSource(options: WorkSourceOptions): WorkSource {
    this.#coordinator.assertOpenFor(options?.name);
    return addSource(this.#coordinator.sources, options);
  }

  /** Shuts down and exits with 0. It returns at once, so a request or a hook may call it. */
  shutdown(detail?: unknown): void {
    this.#coordinator.exit({ kind: 'manual', detail });
  }

  /** Shuts down and exits with 75, for the supervisor to start the process again. */
  restart(detail?: unknown): void {
    this.#coordinator.exit({ kind: 'restart', detail });
  }

  /** Shuts down as after an uncaught exception: prints `error`, and exits with 1. */
  fail(error: unknown): void {
    this.#coordinator.exit({ kind: 'crash', error });
  }

  /** What a shutdown would do from here: its steps, their order and their time limits. */
  plan(): ShutdownPlan {
    return this.#coordinator.plan();
  }
}
