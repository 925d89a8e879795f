import type { ShutdownReason } from '../process/reason.js';
import { settlesWithin, type Clock } from '../util/clock.js';
import { messageOf } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { announceLimit, limitsAfterHangs, stepLimit, unwindLimit, type Limits } from './limits.js';
import { intoBands, runsBeside, type Band } from './order/bands.js';
import { Components } from './order/components.js';
import { Countdown, orderBand, type Vertex } from './order/order.js';
import { isBefore, Phase } from './phase.js';
import type { ShutdownEvent } from './report/events.js';
import type { StepReport } from './report/report.js';
import { runStep, type StepOutcome } from './run-step.js';
import { Stage, type Graph, type Step } from './step.js';

/**
 * What the engine needs from its caller. If a callback throws, the error is reported as a failed step, and
 * the shutdown goes on.
 */
export interface EngineHost {
  readonly clock: Clock;
  readonly graph: Graph;
  /**
   * The values may change, as options can still arrive during a shutdown that has interrupted the start-up.
   */
  readonly limits: Limits;
  readonly reason: ShutdownReason;
  /** @param step For a `step-end` event, the step that has ended. */
  emit(event: ShutdownEvent, step?: Step): void;
  /**
   * Called when a step's turn has come. If it returns a promise, as it does to wait for running calls, the
   * step begins only after that promise has settled. The step's time limit counts from then.
   */
  before?(step: Step): Promise<void> | undefined;
  /** Called when a step has reached the limit of its phase. Returns how much longer the step may run. */
  extraMs?(step: Step): number;
}

/**
 * The shortest wait that the report lists. Shorter gaps between two steps are normal: a late timer, a line in
 * the log, or the 20 ms that it takes to see that calls have ended.
 */
const MIN_WAIT_MS = 50;
/** The name under which a fault in the library's own bookkeeping is reported. */
const OWN_NAME = 'ShutdownModule';
const MAX_FAULT_EVENTS = 20;

/**
 * Runs the steps of one shutdown inside one deadline. The caller adds steps, and calls `runPhase()` for each
 * phase in turn. The engine groups the steps into bands (order/bands.ts), runs band after band, and starts
 * each step of a band once the steps that it depends on have ended (order/order.ts).
 *
 * A step that reaches its time limit has its signal fired, and then gets a moment to unwind, which means to
 * clean up while its dependencies are still open. limits.ts has the times.
 */
export class Engine {
  readonly #host: EngineHost;
  readonly #graph: Graph;
  /** The bands that have not begun, in reverse order, so that `pop()` gives the next. */
  #bands: Band[] = [];
  /** The steps that have been added since the bands were sorted. */
  readonly #added: Step[] = [];
  readonly #components: Components;
  readonly #waiting = new Set<Step>();
  /** The promise that `start()` has returned for each step. */
  readonly #begun = new Map<Step, Promise<void>>();
  /** The running steps, each with the value of `elapsed` at which its time is up. */
  readonly #running = new Map<Step, number>();
  /** A step reserves a slot here when it begins, and fills the slot when it ends. */
  readonly #reports: (StepReport | undefined)[] = [];
  /** When the latest step of the report ended. */
  #reportedUntil = 0;
  /** The name and message of each failure that `fail()` has reported. */
  readonly #faults = new Set<string>();
  /** The total time for which the steps' `run()` calls have blocked the event loop. */
  readonly #blocked = { ms: 0 };
  #phase = Phase.Announce;
  #startedAt: number;
  /** Set only during Announce. The wait for the start-up comes before that, and a rehearsal may pause after it. */
  #announceBeganAt?: number;
  #announceEndedAt = 0;
  /** Steps that were still unwinding when their phase had to end. The next phase waits for them. */
  #stepsStillUnwinding: Promise<unknown>[] = [];
  /** How many hooks have hung one after another. Hooks that hang at the same time count as one. */
  #hangs = 0;
  /**
   * The running steps that later steps no longer wait for: hooks that began after another had hung (see
   * `runStep()`), and steps with a `reprieve`. Final waits for them.
   */
  readonly #stepsNoLongerBlocking: Promise<void>[] = [];
  #failed = false;

  /** The time until the deadline counts from the engine's construction. */
  constructor(host: EngineHost) {
    this.#host = host;
    this.#startedAt = host.clock.now();
    this.#graph = {
      nodeOf: (owner) => this.guard(() => host.graph.nodeOf(owner)),
      dependenciesOf: (node) => this.guard(() => host.graph.dependenciesOf(node)) ?? [],
      membersOf: (node) => this.guard(() => host.graph.membersOf(node)) ?? [],
    };
    this.#components = new Components(this.#graph);
  }

  /** The steps that have not begun. */
  get waiting(): Step[] {
    return [...this.#waiting];
  }

  get running(): Step[] {
    return [...this.#running.keys()];
  }

  get isAnnouncing(): boolean {
    return this.#announceBeganAt !== undefined;
  }

  /** When the listeners began to close, and the waits for work began. */
  get announceEndedAt(): number {
    return this.#announceEndedAt;
  }

  /** The phase that is running. */
  get phase(): Phase {
    return this.#phase;
  }

  isUnfinished(step: Step): boolean {
    return this.#waiting.has(step) || this.#running.has(step);
  }

  /** The longest that a running step can still take. */
  leftOf(step: Step): number {
    return Math.min(this.#running.get(step)! - this.elapsed, step.leftMs?.() ?? Infinity);
  }

  /** The names of the steps that are running, and of those yet to come that are not quiet. */
  get unfinished(): string[] {
    return [...this.running, ...this.waiting.filter(({ quiet }) => !quiet)].map(({ name }) => name);
  }

  /**
   * The reports of the steps that have ended, in the order in which they began. They include the unplanned
   * waits that explain the gaps between steps.
   */
  get reports(): StepReport[] {
    return this.#reports.filter((step) => step !== undefined).sort((a, b) => a.startMs - b.startMs);
  }

  /** Whether a step has failed or timed out, other than one with `ignoreFailure`. */
  get failed(): boolean {
    return this.#failed;
  }

  /** Milliseconds until the deadline. */
  get left(): number {
    return this.#host.limits.timeout - this.elapsed;
  }

  get elapsed(): number {
    return this.#host.clock.now() - this.#startedAt;
  }

  /** Adds a step. If its turn has already passed, it runs next. */
  add(step: Step): void {
    this.#waiting.add(step);
    this.#added.push(step);
  }

  /** Removes a step, unless it has begun. */
  remove(step: Step): void {
    this.#waiting.delete(step);
  }

  /** Calls `action`. If it throws, the error is reported as a failed step called `name`. */
  guard<T>(action: () => T, name = OWN_NAME): T | undefined {
    try {
      return action();
    } catch (error) {
      this.fail(error, name);
      return undefined;
    }
  }

  /** Reports a failure that belongs to no step. A repeat with the same name and message is left out. */
  fail(error: unknown, name = OWN_NAME): void {
    const fault = `${name} ${messageOf(error)}`;
    if (this.#faults.has(fault)) return;
    this.#faults.add(fault);
    this.#failed = true;
    const time = { startMs: this.elapsed, durationMs: 0 };
    const report = { name, phase: this.#phase, status: 'failed', error, ...time } as const;
    this.#reports.push(report);
    // The number of events is limited: if the event listener itself has failed, it may fail again with a new
    // message each time.
    if (this.#faults.size < MAX_FAULT_EVENTS) this.#emit({ type: 'step-end', ...report });
  }

  /** Resolves when `resumed` does. The deadline stands still meanwhile. */
  async pauseUntil(resumed: Promise<void>): Promise<void> {
    const { elapsed } = this;
    await resumed;
    this.#startedAt = this.#host.clock.now() - elapsed;
  }

  /**
   * Runs the steps of a phase, and any that were added too late for an earlier phase. It never rejects.
   *
   * @param enter Is called first, and its time counts towards the phase. It may add steps.
   */
  async runPhase(phase: Phase, enter = ignore): Promise<void> {
    const start = this.elapsed;
    const unwinding = this.#stepsStillUnwinding.splice(0);
    this.#phase = phase;
    if (phase === Phase.Announce) this.#announceBeganAt = start;
    if (phase === Phase.Intake) this.#announceEndedAt = start;
    this.guard(enter);
    this.#emit({ type: 'phase-begin', phase });
    // No hook runs inside the call that triggered the shutdown.
    await Promise.resolve();
    await this.#runBands();
    this.#announceBeganAt = undefined;
    await Promise.all(unwinding);
    if (phase === Phase.Final) await Promise.all(this.#stepsNoLongerBlocking);
    this.#emit({ type: 'phase-end', phase, durationMs: this.elapsed - start });
  }

  #emit(event: ShutdownEvent, step?: Step): void {
    this.guard(() => this.#host.emit(event, step));
  }

  /**
   * Runs the bands that are due, one after the other. A band of `Stage.ConcurrentWithHooks` is only started, and is
   * awaited before the first band that may not run beside it.
   */
  async #runBands(): Promise<void> {
    const beside = new Map<Band, Promise<void>>();
    for (let band = this.#dueBand(); band || beside.size > 0; band = this.#dueBand()) {
      if (!band || ![...beside.keys()].every((running) => runsBeside(running, band))) {
        await Promise.all(beside.values());
        beside.clear();
        continue;
      }
      const steps = this.#bands
        .pop()!
        .steps.filter((step) => this.#waiting.has(step) || this.#begun.has(step));
      if (steps.length === 0) continue;
      const done = this.#runBand(orderBand(steps, this.#graph, this.#components));
      if (band.stage === Stage.ConcurrentWithHooks) beside.set(band, done);
      else await done;
    }
  }

  /** The next band, unless it belongs to a later phase. Newly added steps are first sorted into the bands. */
  #dueBand(): Band | undefined {
    if (this.#added.length > 0) {
      const steps = [...this.#bands.flatMap((band) => band.steps), ...this.#added.splice(0)];
      this.#bands = intoBands(steps, this.#graph).reverse();
    }
    const band = this.#bands.at(-1);
    return band && !isBefore(this.#phase, band.phase) ? band : undefined;
  }

  #runBand(vertices: readonly Vertex[]): Promise<void> {
    const countdown = new Countdown();
    let unfinished = vertices.length;
    return new Promise((resolve) => {
      const start = async (vertex: Vertex): Promise<void> => {
        await (vertex.step && this.start(vertex.step));
        for (const next of countdown.end(vertex)) void start(next);
        if (--unfinished === 0) resolve();
      };
      for (const vertex of vertices) if (vertex.before.length === 0) void start(vertex);
    });
  }

  /**
   * Runs a step that has been added, once the host's `before()` allows it. A step runs only once. If this is
   * called ahead of the step's place in the order, the steps that follow that place still wait for it.
   */
  start(step: Step): Promise<void> {
    const run = async (): Promise<void> => {
      const held = this.#waiting.has(step) && this.guard(() => this.#host.before?.(step));
      if (held) {
        const startMs = this.elapsed;
        await held.catch((error: unknown) => this.fail(error));
        this.#reportWait(`running calls before ${step.name}`, startMs);
      }
      if (this.#waiting.delete(step)) await this.runStep(step);
    };
    if (!this.#begun.has(step)) this.#begun.set(step, run());
    return this.#begun.get(step)!;
  }

  /**
   * Runs one step now, and resolves when the steps after it may begin. It never rejects. A step that runs
   * before the first phase gets the long limit of Intake, not the short one of Announce.
   */
  async runStep(step: Step): Promise<void> {
    const { clock, limits } = this.#host;
    const [left, hangs] = [this.left, this.#hangs];
    // A step that starts ahead of its phase gets the limit of that phase.
    const phase = isBefore(this.#phase, step.phase) ? step.phase : this.#phase;
    const limit = Math.min(stepLimit(limits, left, phase), this.#leftInAnnounce(step));
    // After one hook has hung, and when time is short, the next step may start before this hook ends.
    // `stepLimit()` shows that time is short by allowing only half of what is left.
    const hurried = step.isHook && hangs > 0 && limit === left / 2 && limitsAfterHangs(left, hangs);
    const ended = this.#runWithin(hurried ? hurried.limit : limit, step);
    // Announce ends on time. A step that is still unwinding then goes on beside Intake.
    const holdMs = Math.min(hurried ? hurried.holdMs : Infinity, this.#leftInAnnounce(step));
    if (holdMs === Infinity || (await settlesWithin(ended, holdMs, clock))) return ended;
    if (hurried) this.#hangs = Math.max(this.#hangs, hangs + 1);
    (hurried ? this.#stepsNoLongerBlocking : this.#stepsStillUnwinding).push(ended);
  }

  /** Runs a step within `limit`, gives it time to unwind if it reaches the limit, and reports it. */
  async #runWithin(limit: number, step: Step): Promise<void> {
    const { clock, reason } = this.#host;
    const { name, quiet } = step;
    const phase = isBefore(this.#phase, step.phase) ? this.#phase : step.phase;
    const startMs = this.elapsed;
    const slot = this.#reports.push(undefined) - 1;
    this.#running.set(step, startMs + Math.min(step.timeout ?? limit, limit));
    if (!quiet) this.#emit({ type: 'step-begin', phase, name });

    const pending = (): readonly string[] | undefined => this.guard(() => step.pending?.(), name);
    const { unwinding, ...outcome } = await runStep(step, {
      reason,
      limit,
      blocked: this.#blocked,
      pending,
      abort: (error) => this.guard(() => step.abort?.(error), name),
      extraMs: () => {
        const extraMs = this.guard(() => this.#host.extraMs?.(step)) ?? 0;
        this.#running.set(step, this.elapsed + extraMs);
        return extraMs;
      },
      clock,
    });
    if (unwinding) {
      if (step.isHook) this.#hangs ||= 1;
      await settlesWithin(unwinding, unwindLimit(this.left), clock);
      const loss = this.guard(() => step.giveUp?.(), name);
      if (loss && outcome.error instanceof Error) outcome.error.message += `; ${loss}`;
    }

    this.#running.delete(step);
    if (quiet && outcome.status === 'ok')
      return step.isAside ? undefined : this.#reportWait(name, startMs);
    if (quiet) this.#emit({ type: 'step-begin', phase, name });
    this.#reportedUntil = this.elapsed;
    const times = { startMs, durationMs: this.elapsed - startMs };
    const report = (final: StepOutcome): void => {
      if (final.status !== 'ok' && !step.ignoreFailure) this.#failed = true;
      this.#reports[slot] = { name, phase, ...final, ...times };
      this.#emit({ type: 'step-end', ...this.#reports[slot] }, step);
    };
    const reprieve = outcome.status === 'timed-out' && step.reprieve?.();
    if (!reprieve) return report(outcome);
    this.#stepsNoLongerBlocking.push(
      reprieve.then((isSaved) => (isSaved ? unwinding! : outcome)).then(report),
    );
  }

  /**
   * Adds a wait that the plan does not list to the report, as a step. It does so only if the shutdown was
   * held up by this wait alone for its last `MIN_WAIT_MS` or more.
   */
  #reportWait(name: string, startMs: number): void {
    const { elapsed } = this;
    const aloneMs = elapsed - Math.max(startMs, this.#reportedUntil);
    if (aloneMs < MIN_WAIT_MS || this.running.some(({ quiet }) => !quiet)) return;
    this.#reportedUntil = elapsed;
    const durationMs = elapsed - startMs;
    this.#reports.push({ name, phase: this.#phase, status: 'ok', startMs, durationMs });
  }

  /** The time that Announce still allows the step. Outside Announce there is no such limit. */
  #leftInAnnounce({ keepsServing }: Step): number {
    if (this.#announceBeganAt === undefined) return Infinity;
    const endsAt = this.#announceBeganAt + announceLimit(this.#host.limits, keepsServing);
    return Math.max(endsAt - this.elapsed, 0);
  }
}
