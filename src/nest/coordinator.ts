import type { ModulesContainer } from '@nestjs/core';
import { Subject } from 'rxjs';
import { systemClock } from '../engine/clock.js';
import { Engine } from '../engine/engine.js';
import { ShuttingDownError } from '../engine/errors.js';
import type { ShutdownEvent } from '../engine/events.js';
import { Phase } from '../engine/phase.js';
import { createPlan, type ShutdownPlan } from '../engine/plan.js';
import type { ShutdownReason } from '../engine/reason.js';
import { createReport, type ShutdownReport } from '../engine/report.js';
import type { Step } from '../engine/step.js';
import { oneLine } from '../engine/text.js';
import { ignore, Waiters } from '../work/activity.js';
import type { Extension, ExtensionFactory, Host, ShutdownState } from './extension.js';
import { Hooks } from './hooks.js';
import type { Container } from './internals/application.js';
import { Providers, type Provider } from './internals/providers.js';
import { Log } from './log.js';
import { Membership } from './membership.js';
import { Narrator } from './narrator.js';
import { mergeOptions, settingsOf, type GivenOptions, type Settings } from './options.js';
import { PhaseSignals } from './phase-signals.js';
import { ReadinessDelay } from './readiness-delay.js';
import { StartUp } from './start-up.js';
import { WorkDrain } from './work-drain.js';
import type { WorkSource, WorkSourceOptions } from './work-source.js';

/** A test's hold on a shutdown. While it has one, the process does not exit. */
export interface Rehearsal {
  hold(phase: Phase): Promise<void> | undefined;
  /** Holds nothing back any more. */
  release(): void;
}

/** The state of one application, and the meeting point of the engine, the extensions and the process. */
export class Coordinator implements Host {
  readonly modules: ModulesContainer;
  readonly providers: Providers;
  readonly log = new Log();
  readonly events = new Subject<ShutdownEvent>();
  readonly startUp: StartUp;
  readonly membership: Membership;
  readonly work: WorkDrain;
  readonly extensions: Extension[];
  settings: Settings;
  state: ShutdownState = 'starting';
  report?: ShutdownReport;
  rehearsal?: Rehearsal;
  /** Settled at the trigger. */
  serves = false;

  readonly #engine: Engine;
  readonly #signals = new PhaseSignals();
  readonly #isTesting: boolean;
  readonly #end = new Waiters();
  readonly #finished = this.#end.wait();
  #given: GivenOptions = {};
  #startUpFailure?: ShutdownReason;

  constructor(container: Container, factories: readonly ExtensionFactory[]) {
    this.modules = container.getModules();
    this.providers = new Providers(this.modules);
    this.#isTesting = [...this.modules.values()].some(({ name }) => name === 'RootTestModule');
    this.settings = settingsOf(this.#given, this.#isTesting);
    this.#engine = new Engine({
      clock: systemClock,
      graph: this.providers,
      limits: () => this.settings,
      emit: (event) => this.#emit(event),
      hold: (phase) => this.rehearsal?.hold(phase),
    });
    this.startUp = new StartUp(this);
    this.membership = new Membership(this);
    this.work = new WorkDrain(this);
    const hooks = new Hooks({
      providers: this.providers,
      log: this.log,
      isInitialised: (provider) => this.startUp.isInitialised(provider),
      registered: () => this.#engine.waiting,
    });
    const features = [this.work, ...factories.map((create) => create(this))];
    const delay = new ReadinessDelay(this, features);
    this.extensions = [new Narrator(this, this.#engine), this.#signals, hooks, delay, ...features];
  }

  get stopping(): AbortSignal {
    return this.#signals.of('trigger');
  }

  get hasOwnSignals(): boolean {
    return this.#given.signals !== undefined;
  }

  beginOf(phase: Phase): AbortSignal {
    return this.#signals.of(phase);
  }

  async configure(options: unknown): Promise<void> {
    const given = mergeOptions(this.#given, options);
    this.settings = settingsOf(given, this.#isTesting);
    this.#given = given;
    this.membership.update();
    for (const extension of this.extensions) await extension.onOptions?.();
  }

  /** Shows the extensions the instances that Nest has built since the last time. */
  discover(): void {
    if (this.state === 'stopped') return;
    const found = this.providers.scan();
    if (found.length === 0) return;
    for (const extension of this.extensions) extension.onProviders?.(found);
    if (!this.beginOf(Phase.Announce).aborted) return;
    for (const step of this.#stepsOf(found)) this.#engine.add(step);
  }

  becomeReady(): void {
    if (this.state !== 'starting') return;
    this.discover();
    this.state = 'ready';
    for (const extension of this.extensions) extension.onReady?.();
  }

  addStep(step: Step): () => void {
    return this.#engine.add(step);
  }

  addSource(options: WorkSourceOptions): WorkSource {
    return this.work.addSource(options);
  }

  /** Throws if a step that is added now would never run. */
  assertOpenFor(name: string): void {
    if (this.state !== 'stopped' && (this.state !== 'draining' || this.#engine.left > 0)) return;
    throw new ShuttingDownError(`${oneLine(name)} was refused: the shutdown is over.`);
  }

  plan(): ShutdownPlan {
    const toCome = this.beginOf(Phase.Announce).aborted ? [] : this.#builtInSteps();
    return createPlan([...this.#engine.waiting, ...toCome], this.providers, this.settings);
  }

  /** Begins the shutdown, unless it has begun. It does not ask for an exit. */
  begin(reason: ShutdownReason): void {
    if (this.state === 'draining' || this.state === 'stopped') return;
    this.state = 'draining';
    void this.#run(reason).finally(() => this.#end.wake());
  }

  async close(signal?: string): Promise<void> {
    this.begin(signal === undefined ? { kind: 'close' } : { kind: 'close', signal });
    this.rehearsal?.release();
    await this.#finished;
  }

  exit(reason: ShutdownReason): void {
    if (this.rehearsal) this.begin(reason);
    else this.membership.exit(reason);
  }

  failStartUp(error: unknown): void {
    this.#startUpFailure ??= { kind: 'crash', error };
    this.begin(this.#startUpFailure);
  }

  async afterShutdown(): Promise<void> {
    await this.#finished;
    if (this.membership.isExiting) await new Promise(ignore);
  }

  unfinished(): string[] {
    if (this.state !== 'draining') return [];
    const waiting = this.#engine.waiting.filter(({ quiet }) => !quiet);
    return [...this.#engine.running, ...waiting].map(({ name }) => name);
  }

  async #run(reason: ShutdownReason): Promise<void> {
    const engine = this.#engine;
    let failed = true;
    try {
      this.report = await engine.run(reason, this.startUp.step(reason));
      ({ failed } = engine);
    } catch (error) {
      // Even a fault of our own must end in an exit, and have a name.
      this.log.error('The shutdown broke off', error);
      const step = { name: 'ShutdownModule', phase: Phase.Final, startMs: 0, durationMs: 0, error };
      this.report = createReport(reason, 0, [{ ...step, status: 'failed' }]);
    }
    this.state = 'stopped';
    this.#emit({ type: 'end', report: this.report });
    this.events.complete();
    // The process exits before the error could reach the caller.
    if (this.#startUpFailure && this.membership.isExiting)
      this.membership.exit(this.#startUpFailure);
    if (reason.kind === 'idle' && failed && !this.rehearsal) process.exitCode ||= 1;
    await this.membership.leave(failed, engine.left);
  }

  #emit(event: ShutdownEvent): void {
    if (event.type === 'phase-begin' && event.phase === Phase.Announce) {
      this.discover();
      this.serves = this.extensions.some(({ serves, listens }) => serves || listens);
      for (const step of this.#builtInSteps()) this.#engine.add(step);
    }
    for (const extension of this.extensions) extension.onEvent?.(event);
    this.events.next(event);
  }

  #builtInSteps(): Step[] {
    return [
      ...this.extensions.flatMap((extension) => extension.steps?.() ?? []),
      ...this.#stepsOf(this.providers.all),
    ];
  }

  #stepsOf(providers: readonly Provider[]): Step[] {
    return this.extensions.flatMap((extension) =>
      extension.stepsOf ? providers.flatMap((provider) => extension.stepsOf!(provider)) : [],
    );
  }
}
