import { Engine } from '../engine/engine.js';
import { ShuttingDownError } from '../engine/errors.js';
import type { ShutdownEvent } from '../engine/events.js';
import { Phase } from '../engine/phase.js';
import { createPlan, type ShutdownPlan } from '../engine/plan.js';
import { isPlainClose, type ShutdownReason } from '../engine/reason.js';
import type { NamedWork, ShutdownReport, WorkCause } from '../engine/report.js';
import type { Step } from '../engine/step.js';
import { createReport } from '../engine/verdict.js';
import type { Container } from '../nest-compat/application.js';
import { Providers, type Provider } from '../nest-compat/providers.js';
import { countLeftovers } from '../process/leftovers.js';
import { offerPort } from '../process/ports.js';
import { processListeners, type Member } from '../process/process-listeners.js';
import { ignoreBrokenPipes } from '../process/stdio.js';
import { systemClock } from '../util/clock.js';
import { countEach, oneLine } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { Applications } from './applications.js';
import { withinDeadline } from './deadline.js';
import type { Feature, FeatureFactory, Host, ShutdownState } from './feature.js';
import { withItsWork } from './hook-work.js';
import { Hooks } from './hooks.js';
import { inspection } from './inspection.js';
import { Log } from './log.js';
import { readinessDelay } from './readiness-delay.js';
import { Round } from './round.js';
import { Settings, type GivenOptions } from './settings.js';
import { ShutdownLogger } from './shutdown-logger.js';
import { Sources } from './sources.js';
import { StartUp } from './start-up.js';
import { UndeclaredWork } from './undeclared/undeclared-work.js';

/** A crash may repeat for as long as the shutdown lasts. */
const MAX_CRASHES = 10;

/** One application's shutdown: it collects the steps, runs them, and lets the process exit. */
export class Coordinator implements Host, Member {
  readonly log = new Log();
  readonly settings: Settings;
  readonly providers: Providers;
  readonly sources: Sources;
  readonly undeclared = new UndeclaredWork(this);
  readonly startUp: StartUp;
  readonly applications: Applications;
  readonly features: readonly Feature[];
  /** The steps that were added one by one, each with whether it serves later rounds too. */
  readonly added = new Map<Step, boolean>();
  /** The instances of our terminus indicator, each with whether it has been asked. */
  readonly indicators = new Map<object, boolean>();
  round = new Round();
  /** How many builds of providers are running: the first, or that of a lazily loaded module. */
  builds = 0;

  constructor(container: Container, isTesting: boolean, factories: readonly FeatureFactory[]) {
    this.settings = new Settings(isTesting);
    this.providers = new Providers(container.getModules());
    this.sources = new Sources(this);
    this.startUp = new StartUp(this);
    this.applications = new Applications(this, container);
    this.features = [
      new ShutdownLogger(this),
      new Hooks(this),
      this.sources,
      this.undeclared,
      this.applications,
      readinessDelay(this),
      inspection(this),
      ...factories.map((create) => create(this)),
    ];
  }

  get state(): ShutdownState {
    return this.round.state;
  }

  get reason(): ShutdownReason | undefined {
    return this.round.reason;
  }

  get stopping(): AbortSignal {
    return this.round.controllerOf('trigger').signal;
  }

  get isBuilding(): boolean {
    return this.builds > 0;
  }

  get wasListening(): boolean {
    return this.round.wasListening;
  }

  get isAboutToListen(): boolean {
    return this.applications.isAboutToListen && !this.sources.isListening;
  }

  get hasOwnReadiness(): boolean {
    const { settings, providers, indicators } = this;
    return (
      settings.given.probes !== undefined ||
      [...indicators].some(([indicator, wasAsked]) => wasAsked || providers.isInjected(indicator))
    );
  }

  beginOf(phase: Phase): AbortSignal {
    return this.round.controllerOf(phase).signal;
  }

  noteReadinessAsked(): void {
    for (const feature of this.features) feature.onReadinessAsked?.();
  }

  whileCallsFinish(signal: AbortSignal): Promise<void> {
    return this.undeclared.waits.settleBriefly(signal);
  }

  /** Takes the options of one import of the module. */
  async configure(options: GivenOptions): Promise<void> {
    this.round.needsOptions = false;
    this.settings.add(options);
    this.listenToProcess();
    for (const feature of this.features) await feature.onOptions?.();
  }

  /** Listens to the events that the settings now name. */
  listenToProcess(): void {
    if (this.state !== 'stopped') processListeners.join(this);
  }

  /** Shows the features these instances, or else all that Nest has built since the last time. */
  discover(found: readonly Provider[] = this.providers.scan()): void {
    if (this.state === 'stopped') return;
    this.builds++;
    try {
      for (const provider of found) {
        this.#eachFeature((feature) => feature.onProvider?.(provider));
        if (this.beginOf(Phase.Announce).aborted) this.#schedule(this.#stepsOf(provider));
      }
    } finally {
      this.builds--;
    }
  }

  becomeReady(): void {
    if (this.state !== 'starting') return;
    this.discover();
    this.round.state = 'ready';
    this.settings.lookForWatcher();
    for (const feature of this.features) feature.onReady?.();
  }

  /** Begins a new round, if the last has ended and the process is not about to exit. */
  reopen(): void {
    if (this.state !== 'stopped' || processListeners.isExiting) return;
    this.round = new Round();
    for (const [step, lasts] of this.added) if (!lasts) this.added.delete(step);
    for (const feature of this.features) feature.onReopen?.();
  }

  addStep(step: Step): () => void {
    // A source that is added during a shutdown hands in its steps again for each later one.
    this.added.set(step, this.isBuilding && !this.reason);
    if (this.beginOf(Phase.Announce).aborted) this.#schedule([step]);
    return () => {
      this.added.delete(step);
      this.round.engine?.remove(step);
    };
  }

  asHook(step: Step): Step {
    return withItsWork(step, this);
  }

  /** Throws if a step that is added now would never run. */
  assertOpenFor(name: string): void {
    if (this.state !== 'stopped' && (this.round.engine?.left ?? 1) > 0) return;
    throw new ShuttingDownError(`${oneLine(name)} was refused: the shutdown is over.`);
  }

  plan(): ShutdownPlan {
    const hasBegun = this.beginOf(Phase.Announce).aborted;
    const steps = hasBegun ? this.round.engine!.waiting : this.#collectSteps();
    return createPlan(steps, this.providers, this.settings.limits);
  }

  /** Begins the shutdown, unless it has begun. It does not ask for an exit. */
  begin(reason: ShutdownReason): void {
    const { crashes } = this.round;
    if (reason.kind === 'crash' && crashes.size < MAX_CRASHES) crashes.add(reason.error);
    if (!this.reason) void this.#run(this.round, reason);
  }

  async close(signal?: string): Promise<void> {
    const { round } = this;
    round.isAwaited = true;
    processListeners.closeApplication(() =>
      this.begin(signal === undefined ? { kind: 'close' } : { kind: 'close', signal }),
    );
    round.rehearsal?.release();
    await round.ended;
  }

  exit(reason: ShutdownReason): void {
    if (this.round.rehearsal) this.begin(reason);
    else if (this.state !== 'stopped') processListeners.exitAfterShutdown(reason, this);
  }

  /** Shuts down with no exit, so that the caller can be given the error. */
  failStartUp(error: unknown): void {
    this.begin((this.round.startUpFailure ??= { kind: 'crash', error }));
  }

  /** Settles when the shutdown has ended; never if the process is about to exit. */
  async afterShutdown(): Promise<void> {
    await this.round.ended;
    if (processListeners.isExiting) await new Promise(ignore);
  }

  followListener(name: string, isWorking: () => boolean): void {
    this.undeclared.followListener(name, isWorking);
  }

  unfinished(): string[] {
    const { engine, state } = this.round;
    return engine && state !== 'stopped' ? engine.unfinished : [];
  }

  async #run(round: Round, reason: ShutdownReason): Promise<void> {
    const engine = new Engine({
      clock: systemClock,
      graph: this.providers,
      limits: this.settings.limits,
      enter: (phase) => this.#enter(phase, reason),
      emit: (event) => round === this.round && round.state === 'draining' && this.#emit(event),
      before: (step) => this.undeclared.beforeStep(step),
      hold: (phase) => round.rehearsal?.hold(phase),
    });
    round.wasListening = engine.guard(() => this.sources.isListening) ?? false;
    Object.assign(round, { reason, engine, wasReady: round.state === 'ready', state: 'draining' });
    const restorePipes = ignoreBrokenPipes();
    round.controllerOf('trigger').abort();

    const prologue = engine.guard(() => this.startUp.step(reason));
    await withinDeadline(engine, () => engine.run(reason, prologue), round);

    round.report = this.#createReport(round, engine, reason);
    round.state = 'stopped';
    this.#emit({ type: 'end', report: round.report });
    round.events.complete();
    // The process exits before the error could reach the caller.
    if (round.startUpFailure && processListeners.isExiting) {
      processListeners.exitAfterShutdown(round.startUpFailure, this);
    }
    const { failed } = round.report;
    if (reason.kind === 'idle' && failed && !round.rehearsal) process.exitCode ||= 1;
    // What follows `await app.close()` runs before the exit.
    if (processListeners.isExiting) round.end.wake();
    const { wasService: isService, isAwaited } = round;
    await processListeners.leave(this, { failed, isService, isAwaited, leftMs: engine.left });
    if (!processListeners.isExiting) await restorePipes();
    round.end.wake();
  }

  #createReport({ crashes }: Round, engine: Engine, reason: ShutdownReason): ShutdownReport {
    const { sources, undeclared } = this;
    const named = engine.guard(() => undeclared.waits.named()) ?? [];
    const declared = engine.guard(() => sources.stillRunning()) ?? [];
    const stillRunning = [...declared, ...(engine.guard(() => undeclared.stop()) ?? [])];
    const namedAs = (cause: WorkCause, names: string[]): NamedWork[] =>
      [...countEach(names)].map(([name, count]) => ({ name, cause, count }));
    // A request whose handler can never end is cut later, unless its client has left.
    const dropped = undeclared.dropped.filter((name) => !declared.includes(name));
    const facts = {
      reason,
      durationMs: engine.elapsed,
      steps: engine.reports,
      work: [...namedAs('work-cut', declared), ...named, ...namedAs('never-settles', dropped)],
      stillRunning,
      crashes: [...crashes],
      ...(processListeners.exitsAfter(this) && { leftAtExit: countLeftovers() }),
    };
    return createReport(facts, engine.failed);
  }

  #enter(phase: Phase, reason: ShutdownReason): void {
    const { round, sources } = this;
    if (phase === Phase.Announce) {
      round.engine!.guard(() => this.discover());
      this.#schedule(this.#collectSteps());
      round.wasService = this.applications.wasAskedToListen || sources.isService;
    }
    round.controllerOf(phase).abort();
    this.#eachFeature((feature) => feature.onPhase?.(phase));
    sources.stop(phase, reason);
    if (phase !== Phase.Announce || !isPlainClose(reason) || round.rehearsal) return;
    // On Nest alone the port is free just after `close()` has been called, which hot reload relies
    // on. Announce hooks expect open listeners, so while they run it is freed only on request.
    offerPort(() => sources.stop(Phase.Intake, reason), this.beginOf(Phase.Intake));
  }

  #collectSteps(): Step[] {
    this.#eachFeature((feature) => feature.beforeSteps?.());
    const steps = [...this.added.keys()];
    this.#eachFeature((feature) => feature.steps?.().forEach((step) => steps.push(step)));
    return [...steps, ...this.providers.all.flatMap((provider) => this.#stepsOf(provider))];
  }

  #stepsOf(provider: Provider): Step[] {
    const steps: Step[] = [];
    this.#eachFeature(
      (feature) => steps.push(...(feature.stepsOf?.(provider) ?? [])),
      provider.token,
    );
    return steps;
  }

  #schedule(steps: readonly Step[]): void {
    for (const step of steps) this.round.engine!.add(step);
  }

  #emit(event: ShutdownEvent): void {
    this.#eachFeature((feature) => feature.onEvent?.(event));
    this.round.events.next(event);
  }

  /** During a shutdown, a feature that throws fails a step of this name, and the others go on. */
  #eachFeature(call: (feature: Feature) => unknown, name?: string): void {
    const { engine } = this.round;
    for (const feature of this.features) {
      if (engine) engine.guard(() => call(feature), name);
      else call(feature);
    }
  }
}
