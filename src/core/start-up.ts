import type { ModuleRecord } from '../nest-compat/application.js';
import type { ModuleInit } from '../nest-compat/nest-patches.js';
import type { Provider, Providers } from '../nest-compat/providers.js';
import type { ShutdownReason } from '../process/reason.js';
import { InFlight } from '../tracking/in-flight.js';
import { nextTurn } from '../util/clock.js';
import { SEQUENCE } from './sequence.js';
import type { Step } from './step.js';

/**
 * After a provider's factory has failed, the factories that are still running get this long before the error
 * is passed on.
 */
const FAILED_BUILD_MS = 2000;

/** Tracks how far the start-up has come, so that a shutdown that interrupts it knows what to wait for. */
export class StartUp {
  /** Whether all init hooks have run. */
  isBootstrapped = false;
  readonly #providers: Pick<Providers, 'withHook' | 'underConstruction'>;
  readonly #running = new InFlight();
  /**
   * The applications that are inside `init()` or `listen()`. While the providers are being built, this
   * `StartUp` is in the set too.
   */
  readonly #callers = new Set<object>();
  readonly #initialised = new Set<ModuleRecord>();
  /** The init hook that is running, the module in which it runs, and that module's providers that have it. */
  #current?: { readonly hook: string; readonly module: ModuleRecord; providers?: Provider[] };
  #hasFailedBuild = false;

  constructor(providers: Pick<Providers, 'withHook' | 'underConstruction'>) {
    this.#providers = providers;
  }

  /** Whether all init hooks have run, and no `init()` or `listen()` is running. */
  get isComplete(): boolean {
    return this.isBootstrapped && this.#running.isIdle;
  }

  /**
   * Whether an init hook has run for a module of the provider. Nest runs none for a module that is loaded
   * lazily.
   */
  isInitialised({ modules }: Provider): boolean {
    return modules.some((module) => this.#initialised.has(module));
  }

  isStarting(app: object): boolean {
    return this.#callers.has(app);
  }

  /** Follows the building of the providers. */
  followBuild(build: () => Promise<void>): Promise<void> {
    return this.follow(this, 'the providers', () =>
      build().catch(async (error: unknown) => {
        this.#hasFailedBuild = true;
        // Wait one turn of the event loop. By then the providers that need only promise callbacks have been
        // built, and our options are among them.
        await nextTurn();
        throw error;
      }),
    );
  }

  /** Follows one call of the start-up, such as `listen()`. */
  async follow<T>(caller: object, name: string, call: () => Promise<T>): Promise<T> {
    this.#callers.add(caller);
    const end = this.#running.begin(name);
    try {
      return await call();
    } finally {
      this.#callers.delete(caller);
      end();
    }
  }

  /** Follows a round of init hooks. `throwIfStopping` can interrupt it between any two modules. */
  async initialise({ hook, modules, run }: ModuleInit, throwIfStopping: () => void): Promise<void> {
    await run(() => this.#followModules(hook, modules, throwIfStopping));
    this.#current = undefined;
    // This holds even if Nest has not used our iterator.
    for (const module of modules) this.#initialised.add(module);
    throwIfStopping();
    this.isBootstrapped ||= hook === 'onApplicationBootstrap';
  }

  /** The providers whose init hook may be running. */
  initialising(): Provider[] {
    const current = this.#current;
    if (!current) return [];
    return (current.providers ??= this.#providers.withHook(current.module, current.hook));
  }

  /** The step that waits for what is initialising, if anything is. */
  step(reason: ShutdownReason): Step | undefined {
    const common = { name: 'start-up', ...SEQUENCE.startUp, isTimeoutFixed: true };
    if (this.#hasFailedBuild) return { ...common, ...this.#waitForFactories() };
    if (this.#running.isIdle) return undefined;
    return {
      ...common,
      // With an empty event loop, the start-up will never finish.
      timeout: reason.kind === 'idle' ? 0 : undefined,
      run: () => this.#running.onIdle(),
      pending: () => this.#pending(),
      giveUp: () => 'the start-up had not ended when the shutdown began',
    };
  }

  /**
   * After a factory has failed, waits for the other factories. Nest has given up on the build, but whatever
   * those factories still open must be closed too.
   */
  #waitForFactories(): Pick<Step, 'run' | 'timeout' | 'quiet' | 'pending'> {
    const settled = new Set<Promise<unknown>>();
    const running = (): { token: string; done: Promise<unknown> }[] =>
      this.#providers.underConstruction().filter(({ done }) => !settled.has(done));
    const run = async (): Promise<void> => {
      // A factory that ends may let another factory begin.
      for (let some = running(); some.length > 0; some = running()) {
        await Promise.allSettled(some.map(({ done }) => done.finally(() => settled.add(done))));
      }
    };
    const pending = (): string[] => running().map(({ token }) => token);
    return { run, timeout: FAILED_BUILD_MS, quiet: true, pending };
  }

  *#followModules(
    hook: string,
    modules: readonly ModuleRecord[],
    throwIfStopping: () => void,
  ): Iterator<ModuleRecord> {
    for (const module of modules) {
      throwIfStopping();
      this.#current = { hook, module };
      yield module;
      this.#initialised.add(module);
    }
  }

  /**
   * The names of the running init hooks or factories. If there are none, the names of the start-up's calls.
   */
  #pending(): string[] {
    const names = this.#callers.has(this)
      ? this.#providers.underConstruction().map(({ token }) => token)
      : this.initialising().map(({ token }) => `${token}.${this.#current!.hook}`);
    return names.length > 0 ? names : this.#running.names();
  }
}
