import type { Subject } from 'rxjs';
import { disposeOf, type ServingApplication } from '../nest-compat/application.js';
import type { Provider } from '../nest-compat/providers.js';
import { offerPort } from '../process/ports.js';
import { isPlainClose, type ShutdownReason } from '../process/reason.js';
import { repeat } from '../util/clock.js';
import { ignore, Waiters } from '../util/waiters.js';
import type { ApplicationParts, WorkWaits, HookHost } from './application-parts.js';
import { budgetFor, type Budget, type Occasion } from './budget.js';
import { withinDeadline } from './deadline.js';
import { SourceDrain } from './drain.js';
import { Engine } from './engine.js';
import { announceLimit } from './limits.js';
import type { PhaseSignals } from './phase-signals.js';
import { isBefore, Phase } from './phase.js';
import { createPlan, type ShutdownPlan } from './plan/plan.js';
import type { ShutdownEvent } from './report/events.js';
import type { ShutdownReport } from './report/report.js';
import { ShutdownLog } from './report/shutdown-log.js';
import { countWork, createReport } from './report/verdict.js';
import { endingWithin } from './run-step.js';
import { SEQUENCE } from './sequence.js';
import type { Source } from './source.js';
import type { Sources } from './sources.js';
import { disambiguateStepNames } from './step-names.js';
import type { Step } from './step.js';
import { Traffic } from './traffic.js';

const PROGRESS_MS = 3000;
/** How many errors the report keeps. A crash may repeat for as long as the shutdown lasts. */
const MAX_CRASHES = 10;
/**
 * The waits for work must know of the hooks' turns when they reach their limit. Timers are rounded to a
 * millisecond, so the timer that gives those turns is set this much earlier.
 */
const TIMER_LEAD_MS = 3;

/** Stands in for the account of the work, if a fault of ours has kept that from being made. */
const NO_WORK = { work: [], stillRunning: [], unansweredConnections: 0, unansweredAddresses: [] };

/** The parts of an `AppRun` that its shutdown uses. */
export interface AppRunParts {
  readonly signals: PhaseSignals;
  readonly events: Subject<ShutdownEvent>;
  readonly sources: Sources;
  readonly steps: ReadonlySet<Step>;
  readonly apps: ReadonlySet<ServingApplication>;
  readonly isReady: boolean;
  readonly wasAskedToListen: boolean;
  readonly hasFailedToStart: boolean;
  /** Whether the process exits when this shutdown has ended, with no other application's to wait for. */
  readonly isLastBeforeExit: boolean;
  readonly rehearsal?: { hold(phase: Phase): Promise<void> | undefined };
  /** Whether other code's listener for this signal may yet call `app.close()`. */
  mayBeClosedAfter(signal: string): boolean;
  /** The code with which the process is going to exit, if it is. */
  exitCodeAfter(report: ShutdownReport): number | undefined;
}

/**
 * One shutdown, from its trigger to its report. It collects the steps, and has the `Engine` run them phase by
 * phase. Start reading at `run()`.
 */
export class Shutdown implements HookHost {
  readonly reason: ShutdownReason;
  /** Whether traffic was being pushed to the application at the trigger. */
  readonly wasListening: boolean;
  /** The shutdown's waits for the work in its ledger. */
  readonly waits: WorkWaits;
  readonly traffic: Traffic;
  /** Set once the shutdown has ended. */
  report?: ShutdownReport;

  readonly #occasion: Occasion;
  readonly #app: ApplicationParts;
  readonly #run: AppRunParts;
  readonly #engine: Engine;
  readonly #drain: SourceDrain;
  readonly #log: ShutdownLog;
  readonly #end = new Waiters();
  readonly ended = this.#end.wait();
  readonly #crashes = new Set<unknown>();
  readonly #handedBack: string[] = [];
  /** For each step as it was declared, the renamed or wrapped step that the engine has in its place. */
  readonly #scheduled = new Map<Step, Step>();
  /** The objects in providers' fields whose hooks are among the steps. */
  readonly #heldObjects = new Set<object>();
  #failedTasks = 0;
  #budget?: Budget;

  /** The constructor has no side effects, so a plan can be made from a shutdown that never runs. */
  constructor(reason: ShutdownReason, occasion: Occasion, app: ApplicationParts, run: AppRunParts) {
    const { clock, providers: graph, settings, log } = app;
    this.reason = reason;
    this.#occasion = occasion;
    this.#app = app;
    this.#run = run;
    this.#engine = new Engine({
      clock,
      graph,
      limits: settings.limits,
      reason,
      emit: (event, step) =>
        run.signals.hasFired('trigger') && !this.report && this.#emit(event, step),
      before: (step) => this.waits.before(step),
      extraMs: (step) => this.#extraMs(step),
    });
    this.waits = app.createWaits(this.#engine, this);
    this.traffic = new Traffic(this.#engine, clock);
    this.#drain = new SourceDrain(run.sources, this, clock, this.#engine, () => this.waits.drain());
    this.wasListening = this.#engine.guard(() => run.sources.isListening) ?? false;
    this.#log = new ShutdownLog(log, this.wasListening);
  }

  /**
   * Worked out on first use, which is in Announce. Until then, an interrupted start-up may still add options.
   */
  get budget(): Budget {
    return (this.#budget ??= budgetFor(this.#occasion, this.#app.settings.limits));
  }

  /** The time until the deadline. */
  get leftMs(): number {
    return this.#engine.left;
  }

  /** The names of the steps that are running or yet to come. */
  get unfinished(): string[] {
    return this.report ? [] : this.#engine.unfinished;
  }

  /** Whether the shutdown has kept serving for a readiness delay, or is doing so beyond the time of Announce's hooks. */
  get hasKeptServing(): boolean {
    const { isAnnouncing, elapsed } = this.#engine;
    const isServingOn = isAnnouncing && elapsed > announceLimit(this.#app.settings.limits);
    return this.traffic.isFollowed || isServingOn;
  }

  /** Runs the whole shutdown. Call it only once. It never rejects, and it ends by the deadline. */
  async run(): Promise<ShutdownReport> {
    const { reason } = this;
    const engine = this.#engine;
    const { clock, settings } = this.#app;
    const { signals, events } = this.#run;

    signals.fire('trigger');
    const startUp = engine.guard(() => this.#app.startUpStep(reason));
    engine.guard(() => this.#log.begin(reason, settings.limits.timeout, this.#isQuiet));
    events.next({ type: 'begin', reason });
    const stopProgress = repeat(PROGRESS_MS, () => engine.guard(() => this.#logProgress()));

    const isRehearsed = (): boolean => this.#run.rehearsal !== undefined;
    const hasFlushed = (): boolean => engine.reports.some(({ phase }) => phase === Phase.Flush);
    await withinDeadline(engine, clock, isRehearsed, async () => {
      if (startUp) await this.#awaitStartUp(startUp);
      await this.#runPhase(Phase.Announce, () => this.#announce(startUp !== undefined));
      await this.#runPhase(Phase.Intake);
      await this.#runPhase(Phase.Drain);
      await this.#runPhase(Phase.Flush, () => this.#searchAgain());
      await this.#runPhase(Phase.Close, () => hasFlushed() && this.#searchAgain());
      await this.#runPhase(Phase.Final);
    });

    stopProgress();
    const report = (this.report = this.#buildReport());
    engine.guard(() =>
      this.#log.end(report, this.#run.exitCodeAfter(report), settings.terminationLog),
    );
    events.next({ type: 'end', report });
    events.complete();
    this.#end.wake();
    return report;
  }

  /** The steps that are yet to run. */
  plan(): ShutdownPlan {
    const { providers, settings } = this.#app;
    const steps = this.#hasCollected ? this.#engine.waiting : [...this.#collectSteps().values()];
    // Before a trigger there is no report that could name an error from collecting the steps, so throw it.
    const [fault] = this.#run.signals.hasFired('trigger') ? [] : this.#engine.reports;
    if (fault) throw fault.error;
    return createPlan(steps, providers, settings.limits);
  }

  /** Notes an error that has begun the shutdown, or an uncaught error during the shutdown. */
  addCrash(error: unknown): void {
    if (this.#crashes.size < MAX_CRASHES) this.#crashes.add(error);
  }

  /** Notes a job that has gone back to its queue, or a task that was saved for later. */
  addHandedBack(name: string): void {
    this.#handedBack.push(name);
  }

  /** Counts a task of an executor that has failed. */
  addFailedTask(): void {
    this.#failedTasks++;
  }

  // All steps are collected as Announce begins. The next three methods schedule what is added after that.

  addStep(step: Step): void {
    if (this.#hasCollected) this.#schedule(step);
  }

  addProvider(provider: Provider): void {
    if (this.#hasCollected) for (const step of this.#hooksOf(provider)) this.#schedule(step);
  }

  addSource(source: Source): void {
    const { signals, sources } = this.#run;
    if (this.#hasCollected) {
      this.waits.followSource(source);
      for (const step of this.#stepsOf(source)) this.#schedule(step);
    }
    // If the source's phase has begun, stop the source, but not at once: the caller has yet to receive the
    // source, which its `stop` may use.
    const stop = (): void => void sources.stop(source, this);
    if (signals.hasFired(source.phase) && !source.place) void Promise.resolve().then(stop);
  }

  /** Removes a step, unless it has begun. */
  removeStep(step: Step): void {
    this.#engine.remove(this.#scheduled.get(step) ?? step);
  }

  get #hasCollected(): boolean {
    return this.#run.signals.hasFired(Phase.Announce);
  }

  /**
   * Whether to log only if something goes wrong or takes long. That is so after a failed start-up, whose
   * caller gets the error and prints it. It is also so for a bare `close()` of an application that never
   * listened, which may have been built only to read the configuration.
   */
  get #isQuiet(): boolean {
    return this.#run.hasFailedToStart || (isPlainClose(this.reason) && !this.#run.wasAskedToListen);
  }

  /** Whether to keep serving requests until the load balancers have noticed that readiness is down. */
  get #hasReadinessDelay(): boolean {
    const { isReady, signals, sources } = this.#run;
    // A plan that is made during the start-up assumes that the application gets ready.
    const isInService = isReady || !signals.hasFired('trigger');
    const expectsTraffic = this.#occasion === 'deploy' && this.reason.kind !== 'idle';
    const { readinessDelay } = this.#app.settings.limits;
    return isInService && expectsTraffic && readinessDelay > 0 && sources.isListening;
  }

  /**
   * Runs the step that waits for the start-up. After Ctrl+C or a watcher's signal the step gets no time,
   * because nobody wants to wait for a factory whose server is down.
   */
  #awaitStartUp(step: Step): Promise<void> {
    if (this.#occasion !== 'developer' || this.reason.kind !== 'signal') {
      return this.#engine.runStep(step);
    }
    // Unless the application was to listen, this is no failure: the signal's own exit code says that the
    // process was interrupted.
    const ignoreFailure = !this.#run.wasAskedToListen;
    return this.#engine.runStep(endingWithin(() => 0, { ...step, ignoreFailure }));
  }

  /** Calls `prepare`, fires the phase's signal and stops the phase's sources. Then runs the phase's steps. */
  async #runPhase(phase: Phase, prepare = ignore): Promise<void> {
    const engine = this.#engine;
    const paused = this.#run.rehearsal?.hold(phase);
    if (paused) await engine.pauseUntil(paused);
    // Each phase has a timer of its own, because the deadline stands still between two phases of a rehearsal.
    const untilTimeUp = this.budget.drainEndsAt - TIMER_LEAD_MS - engine.elapsed;
    const cancel = this.#app.clock.after(untilTimeUp, () => engine.guard(() => this.#timeIsUp()));
    await engine.runPhase(phase, () => {
      engine.guard(prepare);
      this.#run.signals.fire(phase);
      this.#drain.stop(phase);
    });
    cancel();
  }

  /** The time for work is up, since the reserve begins. Whatever may still end the work is told so. */
  #timeIsUp(): void {
    if (this.waits.turns.isTimeUp) return;
    for (const source of this.#run.sources.all) source.onTimeUp?.(this.#lastMs);
    this.waits.turns.give((hook, calls) => this.#log.turn(hook, calls, this.#lastMs));
  }

  /** A wait for work goes on after its time is up if a hook has its turn, or if it has jobs to hand back. */
  #extraMs(step: Step): number {
    if (step.isHook || !isBefore(step.phase, Phase.Flush)) return 0;
    return this.waits.turns.given.size > 0 || step.hasJobs?.() ? this.#lastMs : 0;
  }

  /** The time until no work is awaited any more. */
  get #lastMs(): number {
    return Math.max(this.budget.endsAt - this.#engine.elapsed, 0);
  }

  /**
   * Prepares the shutdown as Announce begins: schedules all steps, and begins to follow the work.
   */
  #announce(hasInterruptedStartUp: boolean): void {
    const { sources, signals, rehearsal } = this.#run;
    this.#engine.guard(() => this.#app.findProviders());
    for (const [declared, named] of this.#collectSteps()) this.#schedule(declared, named);
    // Only a hook can end a call that the start-up has begun, or a call that is still waiting although the
    // event loop is empty. Such calls count as loops.
    const areLoops = hasInterruptedStartUp || this.reason.kind === 'idle';
    this.waits.follow(areLoops, this.#drain);
    for (const source of sources.all) this.#engine.guard(() => this.waits.followSource(source));
    if (this.#hasReadinessDelay) for (const source of sources.all) source.announce?.(this);
    // On Nest alone the port is free just after `close()` has been called, and hot reload relies on that. But
    // Announce hooks expect open listeners, so during Announce the port is freed only if an application that
    // is starting asks for it.
    if (isPlainClose(this.reason) && !rehearsal) {
      offerPort(() => this.#drain.stop(Phase.Intake), signals.of(Phase.Intake));
    }
  }

  /**
   * All steps of the shutdown. Each key is a step as it was declared, and its value is that step in its final place,
   * under a name that tells it from its namesakes. sequence.ts has the places of the built-in steps.
   */
  #collectSteps(): Map<Step, Step> {
    const { steps, sources } = this.#run;
    this.#heldObjects.clear();
    const hooksInFields = this.#hooksInFields();
    const providers = this.#app.providers.all;
    const all = [
      ...steps,
      ...sources.all.flatMap((source) => this.#stepsOf(source)),
      ...this.#drain.laterSteps(),
      ...this.waits.steps(),
      ...this.#nestServers(),
      ...(this.#engine.guard(() => this.#servingSteps()) ?? []),
      ...providers.flatMap((provider) => this.#hooksOf(provider)),
      ...hooksInFields,
    ];
    const names = this.#engine.guard(() => disambiguateStepNames(all, providers));
    const places = this.#engine.guard(() => this.#app.placesOf(all));
    const isChanged = (step: Step): unknown => names?.has(step) || places?.has(step);
    const changed = (step: Step): Step => ({
      ...step,
      name: names?.get(step) ?? step.name,
      ...places?.get(step),
    });
    return new Map(all.map((step) => [step, isChanged(step) ? changed(step) : step]));
  }

  #hooksInFields(): Step[] {
    return this.#engine.guard(() => this.#app.searchFields(this.#heldObjects)) ?? [];
  }

  /** Schedules the hooks of the objects that the work of the earlier phases has put into providers' fields. */
  #searchAgain(): void {
    const hooks = this.#hooksInFields();
    const places =
      hooks.length > 0 ? this.#app.placesOf([...this.#scheduled.keys(), ...hooks]) : undefined;
    for (const hook of hooks) this.#schedule(hook, { ...hook, ...places?.get(hook) });
  }

  // If a source or a provider throws while its steps are made, that is reported as a failed step, and the
  // other sources and providers are not affected.

  #stepsOf(source: Source): Step[] {
    return this.#engine.guard(() => this.#drain.stepsOf(source)) ?? [];
  }

  #hooksOf(provider: Provider): Step[] {
    return this.#engine.guard(() => this.#app.hooksOf(provider), provider.token) ?? [];
  }

  #nestServers(): Step[] {
    // A copy, since an application that is created from now on belongs to the next run.
    const apps = new Set(this.#run.apps);
    const run = (): Promise<void> => disposeOf(apps);
    return apps.size > 0 ? [{ name: 'Nest servers', ...SEQUENCE.nestServers, run }] : [];
  }

  /** The steps that keep the listeners open during Announce. */
  #servingSteps(): Step[] {
    const { reason, traffic } = this;
    const { readinessDelay } = this.#app.settings.limits;
    const delay = this.#hasReadinessDelay ? [traffic.delayStep(readinessDelay)] : [];
    if (reason.kind !== 'signal' || !this.wasListening) return delay;
    const mayClose = (): boolean =>
      this.#run.mayBeClosedAfter(reason.signal) && this.#run.sources.isListening;
    return [traffic.listenerStep(reason.signal, mayClose), ...delay];
  }

  /**
   * Gives a step to the engine. A hook is wrapped first. In a test's `close()`, a step that waits for
   * discovered work gets a short limit.
   */
  #schedule(declared: Step, named = declared): void {
    const { testCloseMs } = this.budget;
    const steps = declared.isHook ? this.#app.stepsForHook(named, this) : [named];
    if (declared.isDiscovered && testCloseMs !== undefined) {
      steps.push(endingWithin(() => testCloseMs - this.#engine.elapsed, steps.pop()!));
    }
    this.#scheduled.set(declared, steps.at(-1)!);
    for (const step of steps) this.#engine.add(step);
  }

  #emit(event: ShutdownEvent, step?: Step): void {
    if (event.type === 'step-end') this.#log.stepEnded(event, step?.ignoreFailure);
    this.#run.events.next(event);
  }

  #logProgress(): void {
    const steps = this.#engine.running.map((step) => ({
      name: step.waitName ?? step.name,
      pending: step.waitName ? undefined : step.pending?.(),
      leftMs: this.#engine.leftOf(step),
    }));
    this.#log.progress(steps, this.waits.awaitedCalls());
  }

  #buildReport(): ShutdownReport {
    const engine = this.#engine;
    const ofWaits = engine.guard(() => this.waits.end(this.#run.isLastBeforeExit)) ?? NO_WORK;
    const ofTraffic = this.traffic.end();
    const facts = {
      reason: this.reason,
      durationMs: engine.elapsed,
      ...ofWaits,
      ...ofTraffic,
      work: [...ofWaits.work, ...ofTraffic.work],
      steps: engine.reports,
      handedBack: countWork(this.#handedBack),
      failedTasks: this.#failedTasks,
      crashes: [...this.#crashes],
    };
    return createReport(facts, engine.failed);
  }
}
