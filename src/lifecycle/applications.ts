import { Engine } from '../engine/engine.js';
import type { ShutdownEvent } from '../engine/events.js';
import { isPlainClose } from '../engine/reason.js';
import { describeFailure } from '../engine/verdict.js';
import type { Step } from '../engine/step.js';
import * as nest from '../nest-compat/application.js';
import type { Application, ServingApplication } from '../nest-compat/application.js';
import type { Lifecycle, ModuleInit } from '../nest-compat/nest-patches.js';
import type { Built, Construction } from '../nest-compat/providers.js';
import { requestPorts } from '../process/ports.js';
import { printError } from '../process/stdio.js';
import { systemClock } from '../util/clock.js';
import type { Coordinator } from './coordinator.js';
import type { Feature } from './feature.js';
import { SEQUENCE } from './sequence.js';

/** Takes the calls that build, start and close Nest's application objects to their coordinator. */
export class Applications implements Lifecycle, Feature {
  /** Whether `listen()` was called, even if a trigger came first. */
  wasAskedToListen = false;
  readonly coordinator: Coordinator;
  readonly #container: nest.Container;
  readonly #apps = new Set<ServingApplication>();
  /** Those that were initialised, and then shut down because they could not listen. */
  readonly #failed = new WeakSet<Application>();
  #hasListened = false;

  constructor(coordinator: Coordinator, container: nest.Container) {
    this.coordinator = coordinator;
    this.#container = container;
  }

  get isAboutToListen(): boolean {
    return this.#apps.size > 0 && !this.#hasListened;
  }

  async build(proceed: () => Promise<void>, check: () => void): Promise<void> {
    const { coordinator } = this;
    const { features } = coordinator;
    requestPorts();
    const build = async (): Promise<void> => {
      // From now on a signal is caught, even while asynchronous options are still on their way.
      coordinator.listenToProcess();
      coordinator.undeclared.onOptions();
      await this.load(() => proceed().then(check)).catch((error: unknown) => {
        throw features.map((feature) => feature.explain?.(error)).find(Boolean) ?? error;
      });
    };
    return coordinator.startUp.build(build).catch((error: unknown) => {
      // Nest is about to log the error to nowhere, and exit.
      if (nest.abortsSilently(this.#container)) printError('The start-up failed:', error);
      throw error;
    });
  }

  async load(proceed: () => Promise<void>): Promise<void> {
    const { coordinator } = this;
    for (const value of coordinator.providers.values()) this.built(value);
    coordinator.builds++;
    await proceed().finally(() => coordinator.builds--);
    coordinator.discover();
    for (const feature of coordinator.features) feature.onBuilt?.();
  }

  construct<T>(construction: Construction, proceed: () => T): T {
    return this.coordinator.undeclared.construct(construction, proceed);
  }

  create(construction: Construction, creation: Promise<object>): void {
    this.coordinator.undeclared.create(construction, creation);
  }

  built(built: Built): void {
    const { coordinator } = this;
    coordinator.undeclared.add(built);
    coordinator.discover(coordinator.providers.add(built));
  }

  adopt(app: ServingApplication): void {
    this.coordinator.reopen();
    this.#apps.add(app);
    for (const feature of this.coordinator.features) feature.onApplication?.(app);
  }

  async start<T>(
    app: Application,
    method: 'init' | 'listen',
    proceed: () => Promise<T>,
  ): Promise<T> {
    const { coordinator } = this;
    const { startUp, reason } = coordinator;
    if (startUp.isStarting(app)) return proceed();
    if (this.#failed.has(app)) {
      throw new Error('The application was shut down when its start failed. Create another one.');
    }
    if (coordinator.state === 'draining' && isPlainClose(reason!)) await coordinator.round.ended;
    coordinator.reopen();
    if (method === 'listen') requestPorts();
    this.wasAskedToListen ||= method === 'listen';

    const start = async (): Promise<T> => {
      if (coordinator.round.needsOptions) await coordinator.configure({});
      if (nest.isServing(app)) {
        this.#apps.add(app);
        for (const feature of coordinator.features) feature.onStart?.(app);
      }
      const result = await proceed();
      this.#hasListened ||= method === 'listen';
      return result;
    };
    // A hybrid application may choose to run without one of its microservices.
    const isOptional = nest.isConnected(app, this.#apps);
    return startUp.run(app, `${method}()`, start, isOptional).catch((error: unknown) => {
      if (coordinator.round.startUpFailure && nest.isInitialised(app)) this.#failed.add(app);
      throw error;
    });
  }

  initialise(init: ModuleInit): Promise<void> {
    const { features, startUp } = this.coordinator;
    if (init.hook === 'onModuleInit') for (const feature of features) feature.onInit?.();
    return startUp.initialise(init);
  }

  async close(
    app: Application,
    signal: string | undefined,
    alone: () => Promise<void>,
  ): Promise<void> {
    if (!nest.isConnected(app, this.#apps)) return this.coordinator.close(signal);
    await this.#drainAlone(nest.rpcServerOf(app));
    await alone();
  }

  enableShutdownHooks(signals: readonly string[] | undefined): void {
    this.coordinator.settings.addSignals(signals);
    this.coordinator.listenToProcess();
  }

  steps(): Step[] {
    const apps = new Set(this.#apps);
    const run = (): Promise<void> => nest.disposeOf(apps).finally(() => this.#forget(apps));
    return apps.size > 0 ? [{ name: 'Nest servers', ...SEQUENCE.nestServers, run }] : [];
  }

  onReopen(): void {
    this.wasAskedToListen = this.#hasListened = false;
    this.coordinator.round.needsOptions = true;
  }

  #forget(apps: Iterable<ServingApplication>): void {
    for (const app of apps) this.#apps.delete(app);
  }

  /** Drains one microservice of a hybrid application, whose other servers go on. */
  async #drainAlone(server: object | undefined): Promise<void> {
    const { sources, providers, settings, log } = this.coordinator;
    const source = sources.all.find(({ options }) => options.subject === server);
    if (!source) return;
    const emit = (event: ShutdownEvent): void => {
      if (event.type === 'step-end' && event.status !== 'ok') log.error(describeFailure(event));
    };
    const engine = new Engine({
      clock: systemClock,
      graph: providers,
      limits: settings.limits,
      emit,
    });
    for (const step of sources.stepsFor(source)) engine.add(step);
    await engine.run({ kind: 'close' });
    sources.remove(source);
  }
}
