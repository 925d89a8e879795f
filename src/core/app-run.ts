import { Subject } from 'rxjs';
import type { ServingApplication } from '../nest-compat/application.js';
import { refuseExitCodeZero } from '../process/exit.js';
import { ListenerCall } from '../process/listener-calls.js';
import { processListeners, type RunningApplication } from '../process/process-listeners.js';
import type { ShutdownReason } from '../process/reason.js';
import { ignoreBrokenPipes } from '../process/stdio.js';
import { ignore, Waiters } from '../util/waiters.js';
import type { ApplicationParts } from './application-parts.js';
import { ShuttingDownError } from './errors.js';
import type { Log } from './log.js';
import { PhaseSignals } from './phase-signals.js';
import type { Phase } from './phase.js';
import type { ShutdownPlan } from './plan/plan.js';
import type { ShutdownEvent } from './report/events.js';
import type { ShutdownReport } from './report/report.js';
import type { Settings } from './settings.js';
import { Shutdown, type AppRunParts } from './shutdown.js';
import type { Source } from './source.js';
import { Sources } from './sources.js';
import type { Step } from './step.js';

/** Where an application is in its life. Only `'ready'` should get traffic. */
export type ShutdownState = 'starting' | 'ready' | 'draining' | 'stopped';

/** Lets a test pause a shutdown before a phase. While a run has a rehearsal, the process does not exit. */
export interface Rehearsal {
  /**
   * Returns a promise if the shutdown is to pause before this phase. It resumes when the promise resolves.
   */
  hold(phase: Phase): Promise<void> | undefined;
  /** Lets the shutdown run to its end without further pauses. */
  release(): void;
}

/**
 * A run is an application's life from one start to the end of its shutdown. It holds the application's state,
 * and the sources and steps that the shutdown is to run. A trigger, such as a signal or `app.close()`, makes
 * the run build its `Shutdown`. A testing module that is started again gets a new run.
 */
export class AppRun implements AppRunParts, RunningApplication {
  readonly signals = new PhaseSignals();
  readonly events = new Subject<ShutdownEvent>();
  readonly sources: Sources;
  readonly steps = new Set<Step>();
  /** The run's HTTP applications and microservices. */
  readonly apps = new Set<ServingApplication>();
  readonly settings: Settings;
  readonly log: Log;
  /** Whether the start-up was completed. This stays true after the trigger. */
  isReady = false;
  /** Whether `listen()` was called, even if a trigger came first. */
  wasAskedToListen = false;
  hasListened = false;
  rehearsal?: Rehearsal;

  readonly #host: ApplicationParts;
  readonly #once = new Map<object, unknown>();
  readonly #end = new Waiters();
  /** Resolves when the run's shutdown has ended. */
  readonly ended = this.#end.wait();
  readonly #interruption = new ShuttingDownError(
    'The application was shut down before it started.',
  );
  #shutdown?: Shutdown;
  #startUpFailure?: ShutdownReason;
  #calledAppClose = false;

  constructor(host: ApplicationParts) {
    this.#host = host;
    this.settings = host.settings;
    this.log = host.log;
    this.sources = new Sources(host.service);
  }

  /** Set from the trigger on. */
  get shutdown(): Shutdown | undefined {
    return this.#shutdown;
  }

  get state(): ShutdownState {
    if (this.#shutdown) return this.#shutdown.report ? 'stopped' : 'draining';
    return this.isReady ? 'ready' : 'starting';
  }

  /** Fires at the trigger. */
  get stopping(): AbortSignal {
    return this.signals.of('trigger');
  }

  /** Whether the application has a server, and none listens yet. */
  get isAboutToListen(): boolean {
    return this.apps.size > 0 && !this.hasListened && !this.sources.isListening;
  }

  get hasFailedToStart(): boolean {
    return this.#startUpFailure !== undefined;
  }

  get isLastBeforeExit(): boolean {
    return processListeners.exitsAfter(this);
  }

  /**
   * Whether other code's listener for this signal may still call `app.close()`, for example after sleeping
   * for the load balancer. Nest alone keeps serving until that call, unless `enableShutdownHooks()` closes
   * the application at once.
   */
  mayBeClosedAfter(signal: string): boolean {
    if (this.#calledAppClose || this.settings.hookSignals.includes(signal)) return false;
    return !this.settings.ignoredCalls.includes(`${signal} listener`) && ListenerCall.anyIsWorking;
  }

  exitCodeAfter({ reason, failed }: ShutdownReport): number | undefined {
    // With an empty event loop the process ends by itself.
    const ofIdle = reason.kind === 'idle' ? Number(process.exitCode) || Number(failed) : undefined;
    return processListeners.exitCodeAfter({ failed, listens: this.#listens }) ?? ofIdle;
  }

  /** Calls `create` once for each key in this run, and returns that result every time. */
  once<T>(key: object, create: () => T): T {
    if (!this.#once.has(key)) this.#once.set(key, create());
    return this.#once.get(key) as T;
  }

  /** Adds a source, unless it has been added already. This also works during the shutdown. */
  addSource(source: Source): void {
    if (this.sources.has(source)) return;
    this.sources.add(source);
    this.#shutdown?.addSource(source);
  }

  /** Adds a step. This also works during the shutdown. */
  addStep(step: Step): void {
    this.steps.add(step);
    this.#shutdown?.addStep(step);
  }

  removeStep(step: Step): void {
    this.steps.delete(step);
    this.#shutdown?.removeStep(step);
  }

  followListener(name: string, isWorking: () => boolean): void {
    this.#host.followListener(name, isWorking);
  }

  /** The steps that are yet to run. Before a trigger, these are the steps that a deploy would run. */
  plan(): ShutdownPlan {
    return (this.#shutdown ?? new Shutdown({ kind: 'manual' }, 'deploy', this.#host, this)).plan();
  }

  /** Begins the shutdown, unless it has begun. It does not ask for an exit. */
  begin(reason: ShutdownReason): void {
    const isFirst = !this.#shutdown;
    if (isFirst) this.settings.noteTrigger(reason);
    this.#shutdown ??= new Shutdown(
      reason,
      this.settings.occasionOf(reason, this.#listens),
      this.#host,
      this,
    );
    if (reason.kind === 'crash') this.#shutdown.addCrash(reason.error);
    if (isFirst) void this.#shutDown(this.#shutdown);
  }

  /** For `app.close()`. */
  async close(signal?: string): Promise<void> {
    this.#calledAppClose = true;
    processListeners.closeApplication(() =>
      this.begin(signal === undefined ? { kind: 'close' } : { kind: 'close', signal }),
    );
    this.rehearsal?.release();
    await this.ended;
  }

  /** Shuts down, and ends the process unless a test is rehearsing the shutdown. */
  exit(reason: ShutdownReason): void {
    if (this.rehearsal) this.begin(reason);
    else if (this.state !== 'stopped') processListeners.exitAfterShutdown(reason, this);
  }

  /** Throws if a trigger has come during the start-up, so that the start-up goes no further. */
  throwIfStopping(): void {
    if (this.#shutdown) throw this.#interruption;
  }

  /**
   * Shuts down after the start-up has thrown. Resolves when the error can be passed on to the code that
   * started the application. If the process is about to exit, it never resolves.
   */
  async failStartUp(error: unknown): Promise<void> {
    if (error !== this.#interruption)
      this.begin((this.#startUpFailure ??= { kind: 'crash', error }));
    await this.ended;
    if (processListeners.isExiting) await new Promise(ignore);
  }

  /**
   * Whether the application has called `listen()`, or has a server of its own that was listening at the
   * trigger. If not, it may be a script. The providers cannot tell, because a script may share them with a
   * worker.
   */
  get #listens(): boolean {
    return (
      this.wasAskedToListen ||
      (this.apps.size > 0 && (this.#shutdown?.wasListening ?? this.sources.isListening))
    );
  }

  /** Runs the shutdown, and then lets the process exit if a trigger has asked for that. */
  async #shutDown(shutdown: Shutdown): Promise<void> {
    const restorePipes = ignoreBrokenPipes();
    const { failed } = await shutdown.run();
    // The caller of a start-up that has failed gets the error, and may well try again.
    const isOfTest = this.rehearsal ?? (!processListeners.isExiting && this.settings.isInTest);
    if (failed && !isOfTest && !this.#startUpFailure) refuseExitCodeZero();
    if (processListeners.isExiting) {
      // The start-up's caller will never get the error, so the exit must print it and set the exit code.
      if (this.#startUpFailure) processListeners.exitAfterShutdown(this.#startUpFailure, this);
      // Lets the code after `await app.close()` run before the exit.
      this.#end.wake();
    }
    const outcome = { failed, listens: this.#listens, calledAppClose: this.#calledAppClose };
    await processListeners.leave(this, { ...outcome, leftMs: shutdown.leftMs });
    if (!processListeners.isExiting) await restorePipes();
    this.#end.wake();
  }
}
