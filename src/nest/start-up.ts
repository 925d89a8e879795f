import { ShuttingDownError } from '../engine/errors.js';
import { Phase } from '../engine/phase.js';
import type { ShutdownReason } from '../engine/reason.js';
import type { Step } from '../engine/step.js';
import { ignore } from '../work/activity.js';
import { InFlight } from '../work/in-flight.js';
import type { ModuleRecord } from './internals/application.js';
import type { Provider, Providers } from './internals/providers.js';
import type { InitHook } from './internals/takeover.js';

/** The error of a failed start-up is held back no longer for factories that are still running. */
const FAILED_BUILD_MS = 2000;

export interface StartUpHost {
  readonly stopping: AbortSignal;
  readonly providers: Providers;
  becomeReady(): void;
  /** Shuts down with no exit, so that the caller can be given the error. */
  failStartUp(error: unknown): void;
  /** Settles when the shutdown has ended; never if the process is about to exit. */
  afterShutdown(): Promise<void>;
}

/** Follows the start-up, stops it at a trigger, and knows what is still initialising. */
export class StartUp {
  readonly #host: StartUpHost;
  readonly #running = new InFlight();
  /** What is inside a start-up call. `listen()` calls `init()` on the same object. */
  readonly #callers = new Set<object>();
  readonly #initialised = new Set<ModuleRecord>();
  readonly #interruption = new ShuttingDownError(
    'The application was shut down before it started.',
  );
  #current?: { readonly hook: InitHook; readonly module: ModuleRecord };
  #isBootstrapped = false;
  #hasFailedBuild = false;

  constructor(host: StartUpHost) {
    this.#host = host;
  }

  isInitialised({ module }: Provider): boolean {
    return this.#isBootstrapped || this.#initialised.has(module);
  }

  /** Follows the building of the providers. */
  build(building: Promise<void>): Promise<void> {
    return this.run(this, 'the providers', () =>
      building.catch((error: unknown) => {
        this.#hasFailedBuild = true;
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
    if (this.#callers.has(caller)) return call();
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

  async initialise(
    hook: InitHook,
    modules: readonly ModuleRecord[],
    call: (module: ModuleRecord) => Promise<void>,
  ): Promise<void> {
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
    const common = { name: 'start-up', phase: Phase.Announce, priority: 0 };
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
    const factories = new InFlight();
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
          .filter(({ module, instance }) => module === current.module && current.hook in instance)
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
