import { Waits } from '../calls/waits.js';
import { UndeclaredWork } from '../calls/undeclared-work.js';
import type { Inspector } from '../cli/preload/inspector.js';
import type { ApplicationParts } from '../core/application-parts.js';
import { drainAlone } from '../core/drain-alone.js';
import { Log } from '../core/log.js';
import { Registry } from '../core/registry.js';
import { AppRun } from '../core/app-run.js';
import { Settings, type GivenOptions } from '../core/settings.js';
import { StartUp } from '../core/start-up.js';
import type { Step } from '../core/step.js';
import { addExecutorSource, addUnreachableExecutors } from '../executor/executor-drain.js';
import { explainMissingDecorator } from '../executor/inject-executor.decorator.js';
import { openProbePort } from '../health/probe-port.js';
import { warnOfUnknownPath } from '../health/readiness-route.js';
import { warnOfUncheckedIndicator } from '../health/unchecked-indicator.js';
import { placeAfterNestHooks } from '../hooks/after-nest-hooks.js';
import { HeldObjects } from '../hooks/held-objects.js';
import { stepsForHook } from '../hooks/hook-work.js';
import { hooksOf } from '../hooks/hooks.js';
import { providersToStopFirst } from '../hooks/stop-first.js';
import { adoptHttp, serversOf, startHttp } from '../http/attach.js';
import { Integrations } from '../integrations/integrations.js';
import * as nest from '../nest-compat/application.js';
import type { Application, Container, ServingApplication } from '../nest-compat/application.js';
import type { Lifecycle, ModuleInit } from '../nest-compat/nest-patches.js';
import { Providers, type Built, type Provider } from '../nest-compat/providers.js';
import { requestPorts } from '../process/ports.js';
import { processListeners } from '../process/process-listeners.js';
import { isPlainClose } from '../process/reason.js';
import { printError } from '../process/stdio.js';
import { restartOnChange } from '../restart/restart-on.js';
import { ShutdownService } from '../service/shutdown.service.js';
import { systemClock } from '../util/clock.js';
import { startWorkers } from '../workers/workers.js';
import { warnOfOrder, warnOfRequestScope } from './hook-warnings.js';
import { loadInspector } from './load-inspector.js';
import { warnOfPlatform } from './platform-warnings.js';
import { closeHookOf, reopen } from './self-closing.js';

/**
 * Builds the parts that live as long as one application, and calls them as Nest starts and closes it. The
 * patches in nest-compat/nest-patches.ts call these methods. A start-up has two stages, `buildProviders()` and then
 * `start()`, and the methods are listed in that order.
 */
export class Coordinator implements Lifecycle {
  readonly log = new Log();
  readonly settings: Settings;
  readonly registry: Registry;
  readonly currentRun = (): AppRun => this.#run;
  readonly service: ShutdownService;

  readonly #providers: Providers;
  readonly undeclared: UndeclaredWork;
  readonly #startUp: StartUp;
  readonly #integrations: Integrations;
  readonly #inspector?: Inspector;
  readonly #parts: ApplicationParts;
  /** Applications that were initialised, and then shut down because they could not listen. */
  readonly #failed = new WeakSet<Application>();
  #run: AppRun;
  #hasStartedAgain = false;

  /**
   * @param addKnownOptions Adds the options that are known before any provider is built: those of the
   * environment and of `forRoot()`. It throws if an option is invalid.
   */
  constructor(
    container: Container,
    isTesting: boolean,
    private readonly addKnownOptions: (settings: Settings) => void,
  ) {
    const { log, currentRun } = this;
    const settings = (this.settings = new Settings(isTesting));
    const providers = (this.#providers = new Providers(container));
    const undeclared = (this.undeclared = new UndeclaredWork(settings, providers));
    const registry = (this.registry = new Registry(currentRun));
    this.#startUp = new StartUp(providers);
    const service = (this.service = new ShutdownService({ log, registry, currentRun }));
    this.#parts = {
      service,
      clock: systemClock,
      log,
      settings,
      providers,
      findProviders: () => this.#discover(providers.scan()),
      searchFields: (known) => this.#searchFields(known),
      placesOf: (steps) => placeAfterNestHooks(steps, providers).places,
      hooksOf: (provider) => this.#hooksOf(provider),
      stepsForHook: (hook, shutdown) =>
        stepsForHook(this.#inspector?.followHook(hook) ?? hook, shutdown),
      startUpStep: (reason) => this.#startUp.step(reason),
      followListener: (name, isWorking) => undeclared.followListener(name, isWorking),
      createWaits: (engine, trigger) =>
        new Waits({
          counted: undeclared,
          clock: systemClock,
          graph: providers,
          engine,
          trigger,
        }),
    };
    this.#run = new AppRun(this.#parts);
    const kitHost = {
      log,
      settings,
      registry,
      providers,
      currentRun,
      undeclared: undeclared.ofPackages,
    };
    this.#integrations = new Integrations(kitHost);
    const { kits } = this.#integrations;
    this.#inspector = loadInspector({
      settings,
      log,
      undeclared,
      processListeners,
      kits,
    });
    this.#inspector?.follow(this.#run);
  }

  /** Runs during `NestFactory.create()`, or during a testing module's `compile()`. */
  async buildProviders(proceed: () => Promise<void>, check: () => void): Promise<void> {
    const run = this.#run;
    requestPorts();
    this.settings.lookForWatcher();
    try {
      await this.#startUp.followBuild(async () => {
        this.addKnownOptions(this.settings);
        // From now on a signal is caught, even while asynchronous options are still on their way.
        this.#listenToProcess();
        await this.loadModule(() => proceed().then(check));
        // A module that is imported with no `forRoot()` has only the environment's options.
        await this.configure({});
      });
      run.throwIfStopping();
    } catch (error) {
      await run.failStartUp(error);
      // The logger is off, so Nest is about to exit without showing the error.
      if (nest.abortsSilently()) printError('The start-up failed:', error);
      throw error;
    }
  }

  /** Builds the providers, or those of a lazily loaded module. */
  async loadModule(proceed: () => Promise<void>): Promise<void> {
    const providers = this.#providers;
    for (const value of providers.values()) this.onInstanceBuilt(value);
    const endBuild = this.registry.beginBuild();
    await proceed().catch(explainMissingDecorator).finally(endBuild);
    this.#discover(providers.scan());

    for (const instance of providersToStopFirst(this.settings, providers)) {
      this.registry.stopFirst.add(instance);
    }

    const run = this.#run;
    warnOfRequestScope(providers, this.log);
    if (run.state === 'starting') this.undeclared.markLoops();
    if (run.state === 'ready') startWorkers(providers.all, run);
    this.#inspector?.built();
    this.#integrations.applyOptions();
  }

  onInstanceBuilt(built: Built): void {
    this.undeclared.add(built);
    this.#discover(this.#providers.add(built));
  }

  /** Adds the options of one import of `ShutdownModule`. That import's settings provider calls this. */
  async configure(options: GivenOptions): Promise<void> {
    this.settings.add(options);
    await this.#applyOptions();
  }

  adopt(app: ServingApplication): void {
    this.#startAgainIfStopped();
    this.#run.apps.add(app);
    adoptHttp(app, this.currentRun);
    this.#integrations.adopt(app);
  }

  enableShutdownHooks(signals: readonly string[] | undefined): void {
    this.settings.addSignals(signals);
    this.#listenToProcess();
  }

  /**
   * Runs `app.init()` or `app.listen()`. If the call fails, or a shutdown begins during it, the caller gets
   * the error only after the shutdown has cleaned up.
   */
  async start<T>(
    app: Application,
    method: 'init' | 'listen',
    proceed: () => Promise<T>,
  ): Promise<T> {
    // `listen()` calls `init()`.
    if (this.#startUp.isStarting(app)) return proceed();
    if (this.#failed.has(app)) {
      throw new Error('The application was shut down when its start failed. Create another one.');
    }
    // A test may start again without having awaited its `close()`.
    const { state, shutdown, ended } = this.#run;
    if (state === 'draining' && shutdown && isPlainClose(shutdown.reason)) await ended;
    this.#startAgainIfStopped();

    const run = this.#run;
    if (method === 'listen') requestPorts();
    run.wasAskedToListen ||= method === 'listen';
    try {
      run.throwIfStopping();
      const result = await this.#startUp.follow(app, `${method}()`, async () => {
        if (this.#hasStartedAgain) await this.#applyOptions();
        if (nest.isServing(app)) {
          run.apps.add(app);
          startHttp(app, run);
        }
        return proceed();
      });
      run.hasListened ||= method === 'listen';
      run.throwIfStopping();
      if (this.#startUp.isComplete && !run.isReady) this.#becomeReady(run);
      return result;
    } catch (error) {
      // Do not shut down for this error: a hybrid application may choose to run without one of its
      // microservices, and the other applications of a testing module keep running.
      if (!nest.isAlone(app, run.apps) && !run.shutdown) throw error;
      await run.failStartUp(error);
      if (run.hasFailedToStart && nest.isInitialised(app)) this.#failed.add(app);
      throw error;
    }
  }

  initialise(init: ModuleInit): Promise<void> {
    if (init.hook === 'onModuleInit') this.#integrations.offerClientsOf(init.app);
    const stopSearching = this.#integrations.keepSearching(() => this.#startUp.initialising());
    return this.#startUp.initialise(init, () => this.#run.throwIfStopping()).finally(stopSearching);
  }

  #becomeReady(run: AppRun): void {
    const { settings, log } = this;
    const providers = this.#providers;
    this.#discover(providers.scan());
    run.isReady = true;
    if (settings.overridden) log.info(`The environment overrides options: ${settings.overridden}`);
    const declared = [...run.steps, ...this.#searchFields()];
    warnOfOrder(declared, providers, (provider) => this.#hooksOf(provider), log);
    this.undeclared.markLoops();
    this.undeclared.warnOfUnknownNames(log);
    this.#inspector?.ready(run, () => serversOf(run));
    startWorkers(providers.all, run);
    warnOfPlatform(settings, log);
    warnOfUnknownPath(run);
    warnOfUncheckedIndicator(providers.all, run);
  }

  /** Runs `app.close()`. For a microservice of a hybrid application, it drains and closes only that server. */
  async close(
    app: Application,
    signal: string | undefined,
    alone: () => Promise<void>,
  ): Promise<void> {
    const run = this.#run;
    if (!nest.isConnected(app, run.apps)) {
      if (!run.shutdown) this.undeclared.markCallersAsLoops();
      return run.close(signal);
    }
    await drainAlone(nest.rpcServerOf(app), run.sources, this.#parts);
    await alone();
  }

  /**
   * Begins a new run if the last one has stopped. Several tests may share one testing module, and each of
   * them start it and close it.
   */
  #startAgainIfStopped(): void {
    if (this.#run.state !== 'stopped' || processListeners.isExiting) return;
    this.#run = new AppRun(this.#parts);
    this.#hasStartedAgain = true;
    this.#inspector?.follow(this.#run);
    this.registry.addKeptTo(this.#run);
    for (const provider of this.#providers.all) {
      reopen(provider);
      addExecutorSource(provider, this.#run);
    }
  }

  /** Listens to the signals, crashes, outbound requests and connections that the settings now name. */
  #listenToProcess(): void {
    if (this.#run.state === 'stopped') return;
    processListeners.join(this.#run);
    this.undeclared.followNetwork();
  }

  /**
   * Acts on the current options. It is safe to repeat: a run opens its probe port and watches its files only
   * once.
   */
  async #applyOptions(): Promise<void> {
    const { restartOn, probes } = this.settings.given;
    this.#listenToProcess();
    if (restartOn) await restartOnChange(restartOn, this.#run);
    if (probes) await openProbePort(probes.port, this.#run);
  }

  /**
   * Hands newly built instances to the executor drain, the integrations and any shutdown in progress. Each
   * instance arrives here once, and before anything that injects it.
   */
  #discover(found: readonly Provider[]): void {
    const run = this.#run;
    if (run.state === 'stopped') return;
    const endBuild = this.registry.beginBuild();
    try {
      for (const provider of found) {
        addExecutorSource(provider, run);
        this.#integrations.offerProvider(provider);
        run.shutdown?.addProvider(provider);
      }
    } finally {
      endBuild();
    }
  }

  /**
   * Searches the objects that providers hold in their fields. The consumers and executors among them, which
   * are not providers themselves, become sources to drain. Returns the `@PreDestroy` hooks of the objects
   * found that are not yet `known`.
   */
  #searchFields(known = new Set<object>()): Step[] {
    const objects = new HeldObjects(known);
    this.#integrations.searchAll((held, holder) => {
      addExecutorSource(held, this.#run, holder);
      objects.add(held, holder);
    });
    const run = this.#run;
    if (run.shutdown) run.once(addUnreachableExecutors, () => addUnreachableExecutors(run));
    return objects.steps();
  }

  #hooksOf(provider: Provider): Step[] {
    const order = {
      rank: this.#providers.rankOf(provider),
      isInitialised: this.#startUp.isInitialised(provider),
      hasStarted: this.#startUp.isBootstrapped,
      stopsFirst: this.registry.stopFirst.has(provider.instance),
    };
    return [...hooksOf(provider, order), ...closeHookOf(provider)];
  }
}
