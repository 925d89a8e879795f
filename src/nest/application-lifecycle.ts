import { Phase } from '../engine/phase.js';
import { END_OF_PHASE, Stage, type Step } from '../engine/step.js';
import { printError } from '../process/stdio.js';
import { Coordinator } from './coordinator.js';
import { assertUniqueExecutors, explainUnknownExecutor } from './executor-token.js';
import type { Extension, ExtensionFactory } from './extension.js';
import { disposeOf, isConnected } from './internals/application.js';
import type { Application, Container, ServingApplication } from './internals/application.js';
import type { Lifecycle } from './internals/takeover.js';
import { ShutdownService } from './shutdown.service.js';

/** Takes the calls that start and end Nest's application objects to their coordinator. */
export class ApplicationLifecycle implements Lifecycle, Extension {
  readonly coordinator: Coordinator;
  readonly service: ShutdownService;
  /** Whether `listen()` was called, even if a trigger came first. */
  serves = false;
  readonly #container: Container;
  readonly #apps = new Set<ServingApplication>();

  constructor(container: Container, extensions: readonly ExtensionFactory[]) {
    this.#container = container;
    this.coordinator = new Coordinator(container, [() => this, ...extensions]);
    this.service = new ShutdownService(this.coordinator);
  }

  async build(building: Promise<void>): Promise<void> {
    const { coordinator } = this;
    const checked = building.then(
      () => {
        assertUniqueExecutors(coordinator.modules);
        coordinator.discover();
      },
      (error: unknown) => {
        throw explainUnknownExecutor(error, coordinator.modules);
      },
    );
    const built = coordinator.startUp.build(checked);
    // From now on a signal is caught, even while asynchronous options are still on their way.
    coordinator.membership.update();
    return built.catch((error: unknown) => {
      // Nest is about to log the error to nowhere, and exit.
      const { logger, abortOnError } = this.#container.contextOptions ?? {};
      if (logger === false && abortOnError !== false) printError('The start-up failed:', error);
      throw error;
    });
  }

  loaded(): void {
    this.coordinator.discover();
  }

  adopt(app: ServingApplication): void {
    this.#apps.add(app);
    for (const extension of this.coordinator.extensions) extension.onApplication?.(app);
  }

  start<T>(app: Application, method: 'init' | 'listen', proceed: () => Promise<T>): Promise<T> {
    this.serves ||= method === 'listen';
    // A hybrid application may choose to run without one of its microservices.
    return this.coordinator.startUp.run(app, `${method}()`, proceed, isConnected(app, this.#apps));
  }

  initialise(...args: Parameters<Lifecycle['initialise']>): Promise<void> {
    return this.coordinator.startUp.initialise(...args);
  }

  close(signal: string | undefined): Promise<void> {
    return this.coordinator.close(signal);
  }

  enableShutdownHooks(signals: readonly string[] | undefined): void {
    this.coordinator.membership.addSignals(signals);
  }

  steps(): Step[] {
    if (this.#apps.size === 0) return [];
    const place = { phase: Phase.Close, priority: END_OF_PHASE, stage: Stage.Later };
    return [{ name: 'Nest servers', ...place, run: () => disposeOf(this.#apps) }];
  }
}
