import type { ShutdownReason } from '../process/reason.js';
import { settlesWithin, type Clock } from '../util/clock.js';
import { messageOf } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { announceLimit, lateHookLimits, stepLimit, unwindLimit, type Limits } from './limits.js';
import { intoBands, runsBeside, type Band } from './order/bands.js';
import { Components } from './order/components.js';
import { Countdown, orderBand, type Vertex } from './order/order.js';
import { Phase, PHASES } from './phase.js';
import type { ShutdownEvent } from './report/events.js';
import type { StepReport } from './report/report.js';
import { runStep } from './run-step.js';
import { Stage, type Graph, type Step } from './step.js';

/** Whatever one of these callbacks throws is reported as a failed step, and stops nothing. */
export interface EngineHost {
  readonly clock: Clock;
  readonly graph: Graph;
  /** Options may still arrive during a shutdown that has interrupted the start-up. */
  readonly limits: Limits;
  readonly reason: ShutdownReason;
  /** @param step The step whose end the event tells. */
  emit(event: ShutdownEvent, step?: Step): void;
  /** May hold a step back for running calls when its turn has come. Its time limit counts from when it begins. */
  before?(step: Step): Promise<void> | undefined;
}

/** A shorter time between two steps is usual: a late timer, a line in the log, or the 20 ms until calls are seen to have ended. */
const MIN_WAIT_MS = 50;
/** The name under which a fault in the library's own bookkeeping is reported. */
const OWN_NAME = 'ShutdownModule';
const MAX_FAULT_EVENTS = 20;

/** Runs the steps of one shutdown, band by band, inside one deadline. Its caller runs the phases. */
export class Engine {
  readonly #host: EngineHost;
  readonly #graph: Graph;
  /** The bands that have not begun, the last to run first. */
  #bands: Band[] = [];
  /** The steps that have been added since the bands were sorted. */
  readonly #added: Step[] = [];
  readonly #components: Components;
  readonly #waiting = new Set<Step>();
  /** Each with the time at which its limit passes. */
  readonly #running = new Map<Step, number>();
  /** A step takes its place here when it begins, and fills it when it ends. */
  readonly #reports: (StepReport | undefined)[] = [];
  /** When the latest step of the report ended. */
  #reportedUntil = 0;
  readonly #faults = new Set<string>();
  /** For how long the calls of all steps have blocked the event loop. */
  readonly #blocked = { ms: 0 };
  #phase = Phase.Announce;
  #startedAt: number;
  #phaseEndsAt = Infinity;
  /** Steps that were still unwinding when their phase had to end. */
  #stragglers: Promise<unknown>[] = [];
  /** How many hooks have hung one after another. Those that hang side by side count as one. */
  #hangs = 0;
  /** Late hooks that no longer hold the others back. The last phase waits for them. */
  readonly #overtaken: Promise<void>[] = [];
  #failed = false;

  /** The deadline counts from here. */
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

  /** The longest that a running step can still take. */
  leftOf(step: Step): number {
    return Math.min(this.#running.get(step)! - this.elapsed, step.leftMs?.() ?? Infinity);
  }

  /** The names of the steps that are running, and of those yet to come that are not quiet. */
  get unfinished(): string[] {
    return [...this.running, ...this.waiting.filter(({ quiet }) => !quiet)].map(({ name }) => name);
  }

  /** The steps that have ended, in the order in which they began, with the waits that explain the time between them. */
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

  /** Adds a step. One whose turn has passed runs next. */
  add(step: Step): void {
    this.#waiting.add(step);
    this.#added.push(step);
  }

  /** Removes a step, unless it has begun. */
  remove(step: Step): void {
    this.#waiting.delete(step);
  }

  /** Calls `action`. If that throws, it is reported as the failure of a step of this name. */
  guard<T>(action: () => T, name = OWN_NAME): T | undefined {
    try {
      return action();
    } catch (error) {
      this.fail(error, name);
      return undefined;
    }
  }

  /** Reports a failure that belongs to no step. The same one is reported once. */
  fail(error: unknown, name = OWN_NAME): void {
    const fault = `${name} ${messageOf(error)}`;
    if (this.#faults.has(fault)) return;
    this.#faults.add(fault);
    this.#failed = true;
    const time = { startMs: this.elapsed, durationMs: 0 };
    const report = { name, phase: this.#phase, status: 'failed', error, ...time } as const;
    this.#reports.push(report);
    // If the listener is what has failed, it may fail again with a new message each time.
    if (this.#faults.size < MAX_FAULT_EVENTS) this.#emit({ type: 'step-end', ...report });
  }

  /** Resolves when `resumed` does. The deadline stands still meanwhile. */
  async pauseUntil(resumed: Promise<void>): Promise<void> {
    const { elapsed } = this;
    await resumed;
    this.#startedAt = this.#host.clock.now() - elapsed;
  }

  /**
   * Runs the steps of a phase, and any that were added too late for an earlier one. It never rejects.
   *
   * @param enter Is called first, in the time of the phase. It may add steps.
   */
  async runPhase(phase: Phase, enter = ignore): Promise<void> {
    const start = this.elapsed;
    const stragglers = this.#stragglers.splice(0);
    this.#phase = phase;
    this.#phaseEndsAt =
      phase === Phase.Announce ? start + announceLimit(this.#host.limits) : Infinity;
    this.guard(enter);
    this.#emit({ type: 'phase-begin', phase });
    // No hook runs inside the call that triggered the shutdown.
    await Promise.resolve();
    await this.#runBands();
    await Promise.all(stragglers);
    if (phase === Phase.Final) await Promise.all(this.#overtaken);
    this.#emit({ type: 'phase-end', phase, durationMs: this.elapsed - start });
  }

  #emit(event: ShutdownEvent, step?: Step): void {
    this.guard(() => this.#host.emit(event, step));
  }

  async #runBands(): Promise<void> {
    const beside = new Map<Band, Promise<void>>();
    for (let band = this.#dueBand(); band || beside.size > 0; band = this.#dueBand()) {
      if (!band || ![...beside.keys()].every((running) => runsBeside(running, band))) {
        await Promise.all(beside.values());
        beside.clear();
        continue;
      }
      const steps = this.#bands.pop()!.steps.filter((step) => this.#waiting.has(step));
      if (steps.length === 0) continue;
      const done = this.#runBand(orderBand(steps, this.#graph, this.#components));
      if (band.stage === Stage.Beside) beside.set(band, done);
      else await done;
    }
  }

  #dueBand(): Band | undefined {
    if (this.#added.length > 0) {
      const steps = [...this.#bands.flatMap((band) => band.steps), ...this.#added.splice(0)];
      this.#bands = intoBands(steps, this.#graph).reverse();
    }
    const band = this.#bands.at(-1);
    return band && PHASES.indexOf(band.phase) <= PHASES.indexOf(this.#phase) ? band : undefined;
  }

  #runBand(vertices: readonly Vertex[]): Promise<void> {
    const countdown = new Countdown();
    let unfinished = vertices.length;
    return new Promise((resolve) => {
      const start = async (vertex: Vertex): Promise<void> => {
        const { step } = vertex;
        const held = step && this.#waiting.has(step) && this.guard(() => this.#host.before?.(step));
        if (held) {
          const startMs = this.elapsed;
          await held.catch((error: unknown) => this.fail(error));
          this.#noteWait(`running calls before ${step.name}`, startMs);
        }
        await (step && this.#waiting.delete(step) && this.runStep(step));
        for (const next of countdown.end(vertex)) void start(next);
        if (--unfinished === 0) resolve();
      };
      for (const vertex of vertices) if (vertex.before.length === 0) void start(vertex);
    });
  }

  /** Runs one step now. Before the first phase it has the long limit of Intake. It never rejects. */
  async runStep(step: Step): Promise<void> {
    const { clock, limits } = this.#host;
    const [left, hangs] = [this.left, this.#hangs];
    const limit = Math.min(stepLimit(limits, left, this.#phase), this.#leftInPhase());
    // A step gets only half of what is left once time is short.
    const late = step.isHook && hangs > 0 && limit === left / 2 && lateHookLimits(left, hangs);
    const ended = this.#runWithin(late ? late.limit : limit, step);
    // Announce ends on time: what still unwinds then does so beside Intake.
    const holdMs = Math.min(late ? late.holdMs : Infinity, this.#leftInPhase());
    if (holdMs === Infinity || (await settlesWithin(ended, holdMs, clock))) return ended;
    if (late) this.#hangs = Math.max(this.#hangs, hangs + 1);
    (late ? this.#overtaken : this.#stragglers).push(ended);
  }

  async #runWithin(limit: number, step: Step): Promise<void> {
    const { clock, reason } = this.#host;
    const { name, phase, quiet } = step;
    const startMs = this.elapsed;
    const place = this.#reports.push(undefined) - 1;
    this.#running.set(step, startMs + Math.min(step.timeout ?? limit, limit));
    if (!quiet) this.#emit({ type: 'step-begin', phase, name });

    const pending = (): readonly string[] | undefined => this.guard(() => step.pending?.(), name);
    const { unwinding, ...outcome } = await runStep(step, {
      reason,
      limit,
      blocked: this.#blocked,
      pending,
      abort: (error) => this.guard(() => step.abort?.(error), name),
      clock,
    });
    if (unwinding) {
      if (step.isHook) this.#hangs ||= 1;
      await settlesWithin(unwinding, unwindLimit(this.left), clock);
      const loss = this.guard(() => step.giveUp?.(), name);
      if (loss && outcome.error instanceof Error) outcome.error.message += `; ${loss}`;
    }

    this.#running.delete(step);
    if (quiet && outcome.status === 'ok') return this.#noteWait(name, startMs);
    if (quiet) this.#emit({ type: 'step-begin', phase, name });
    if (outcome.status !== 'ok' && !step.ignoreFailure) this.#failed = true;
    const report = { name, phase, ...outcome, startMs, durationMs: this.elapsed - startMs };
    this.#reports[place] = report;
    this.#reportedUntil = this.elapsed;
    this.#emit({ type: 'step-end', ...report }, step);
  }

  /** A wait that the plan does not list becomes a step of the report if, at its end, it alone has held the shutdown. */
  #noteWait(name: string, startMs: number): void {
    const { elapsed } = this;
    const aloneMs = elapsed - Math.max(startMs, this.#reportedUntil);
    if (aloneMs < MIN_WAIT_MS || this.running.some(({ quiet }) => !quiet)) return;
    this.#reportedUntil = elapsed;
    const durationMs = elapsed - startMs;
    this.#reports.push({ name, phase: this.#phase, status: 'ok', startMs, durationMs });
  }

  #leftInPhase(): number {
    return Math.max(this.#phaseEndsAt - this.elapsed, 0);
  }
}
