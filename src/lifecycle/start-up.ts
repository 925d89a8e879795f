import { ShuttingDownError } from '../engine/errors.js';
import type { ShutdownReason } from '../engine/reason.js';
import type { Step } from '../engine/step.js';
import type { ModuleRecord } from '../nest-compat/application.js';
import type { ModuleInit } from '../nest-compat/nest-patches.js';
import type { Provider } from '../nest-compat/providers.js';
import { InFlight } from '../tracking/in-flight.js';
import { nextTurn } from '../util/clock.js';
import { hasMethods } from '../util/shape.js';
import { ignore } from '../util/waiters.js';
import type { Coordinator } from './coordinator.js';
import { SEQUENCE } from './sequence.js';

/** The error of a failed start-up is held back no longer for factories that are still running. */
const FAILED_BUILD_MS = 2000;

/** Follows the start-up, stops it at a trigger, and knows what is still initialising. */
export class StartUp {
  readonly #host: Coordinator;
  readonly #running = new InFlight(false);
  /** What is inside a start-up call. `listen()` calls `init()` on the same object. */
  readonly #callers = new Set<object>();
  readonly #initialised = new Set<ModuleRecord>();
  readonly #interruption = new ShuttingDownError(
    'The application was shut down before it started.',
  );
  #current?: { readonly hook: string; readonly module: ModuleRecord };
  /** Whether the last trigger came while the start-up was running. */
  wasInterrupted = false;
  #isBootstrapped = false;
  #hasFailedBuild = false;

  constructor(host: Coordinator) {
    this.#host = host;
  }

  isInitialised({ module }: Provider): boolean {
    return this.#isBootstrapped || this.#initialised.has(module);
  }

  isStarting(app: object): boolean {
    return this.#callers.has(app);
  }

  /** Follows the building of the providers. */
  build(build: () => Promise<void>): Promise<void> {
    return this.run(this, 'the providers', () =>
      build().catch(async (error: unknown) => {
        this.#hasFailedBuild = true;
        // Providers that need only promise callbacks, our options among them, are built by then.
        await nextTurn();
        throw error;
      }),
    );
  }

  /**
   * Runs one call of the start-up. If it fails or is overtaken by a trigger, the caller hears of
   * it only after the clean-up. The failure of an optional call shuts nothing down.
   */
  async run<T>(
    caller: object,
    name: string,
    call: () => Promise<T>,
    isOptional = false,
  ): Promise<T> {
    const host = this.#host;
    this.#callers.add(caller);
    const end = this.#running.begin(name);
    const leave = (): void => {
      this.#callers.delete(caller);
      end();
    };
    try {
      this.#stopIfTriggered();
      const result = await call().finally(leave);
      this.#stopIfTriggered();
      if (this.#isBootstrapped && this.#running.isIdle) host.becomeReady();
      return result;
    } catch (error) {
      leave();
      if (isOptional && !host.stopping.aborted) throw error;
      if (error !== this.#interruption) host.failStartUp(error);
      await host.afterShutdown();
      throw error;
    }
  }

  async initialise({ hook, modules, call }: ModuleInit): Promise<void> {
    for (const module of modules) {
      this.#stopIfTriggered();
      this.#current = { hook, module };
      await call(module);
      this.#initialised.add(module);
    }
    this.#current = undefined;
    this.#stopIfTriggered();
    this.#isBootstrapped ||= hook === 'onApplicationBootstrap';
  }

  /** The step that waits for what is initialising, if anything is. */
  step(reason: ShutdownReason): Step | undefined {
    const common = { name: 'start-up', ...SEQUENCE.startUp };
    this.wasInterrupted = !this.#running.isIdle || this.#hasFailedBuild;
    if (this.#hasFailedBuild) return { ...common, ...this.#waitForFactories() };
    if (this.#running.isIdle) return undefined;
    return {
      ...common,
      // With an empty event loop it will never finish.
      timeout: reason.kind === 'idle' ? 0 : undefined,
      run: () => this.#running.onIdle(),
      pending: () => this.#pending(),
    };
  }

  #waitForFactories(): Pick<Step, 'run' | 'timeout' | 'quiet' | 'pending'> {
    const factories = new InFlight(false);
    const awaited = new Set<Promise<unknown>>();
    const follow = (): void => {
      for (const { token, done } of this.#host.providers.underConstruction()) {
        if (awaited.has(done)) continue;
        awaited.add(done);
        void factories.track(token, done.catch(ignore));
      }
    };
    const run = async (): Promise<void> => {
      for (follow(); !factories.isIdle; follow()) await factories.onIdle();
    };
    return { run, timeout: FAILED_BUILD_MS, quiet: true, pending: () => factories.names() };
  }

  #pending(): string[] {
    const { providers } = this.#host;
    const current = this.#current;
    const names = current
      ? providers.all
          .filter(
            ({ module, instance }) =>
              module === current.module && hasMethods(instance, [current.hook]),
          )
          .map(({ token }) => `${token}.${current.hook}`)
      : this.#callers.has(this)
        ? providers.underConstruction().map(({ token }) => token)
        : [];
    return names.length > 0 ? names : this.#running.names();
  }

  #stopIfTriggered(): void {
    if (this.#host.stopping.aborted) throw this.#interruption;
  }
}
