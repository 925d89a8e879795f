import { settlesWithin, type Clock } from './clock.js';
import { Components } from './components.js';
import type { ShutdownEvent } from './events.js';
import { announceLimit, stepLimit, unwindLimit, type Limits } from './limits.js';
import { Countdown, orderBand, type Vertex } from './order.js';
import { Phase, PHASES } from './phase.js';
import type { ShutdownReason } from './reason.js';
import { createReport, type ShutdownReport, type StepReport } from './report.js';
import { runStep } from './run-step.js';
import { intoBands, runsBeside, Stage, type Band, type Graph, type Step } from './step.js';

export interface EngineHost {
  readonly clock: Clock;
  readonly graph: Graph;
  limits(): Limits;
  /** Must not throw. */
  emit(event: ShutdownEvent): void;
  /** May hold a phase back. The deadline stands still meanwhile. */
  hold?(phase: Phase): Promise<void> | undefined;
}

/** Runs steps once: phase by phase, band by band, inside one deadline. */
export class Engine {
  readonly #host: EngineHost;
  readonly #waiting = new Set<Step>();
  readonly #running = new Set<Step>();
  /** A step takes its place here when it begins, and fills it when it ends. */
  readonly #reports: (StepReport | undefined)[] = [];
  /** The bands still to run, last first. Dropped when a step is added. */
  #bands?: Band[];
  #components: Components;
  #startedAt = 0;
  #phaseEndsAt = Infinity;
  /** Steps that were still unwinding when their phase had to end. */
  #stragglers: Promise<unknown>[] = [];
  #failed = false;

  constructor(host: EngineHost) {
    this.#host = host;
    this.#components = new Components(host.graph);
  }

  /** The steps that have not begun. */
  get waiting(): Step[] {
    return [...this.#waiting];
  }

  get running(): Step[] {
    return [...this.#running];
  }

  /** Whether a step that is not excused has failed or timed out. */
  get failed(): boolean {
    return this.#failed;
  }

  /** Milliseconds until the deadline. */
  get left(): number {
    return this.#host.limits().timeout - this.#elapsed;
  }

  get #elapsed(): number {
    return this.#host.clock.now() - this.#startedAt;
  }

  /** Adds a step. One whose turn has passed runs next. The result removes it, unless it has begun. */
  add(step: Step): () => void {
    this.#waiting.add(step);
    this.#bands = undefined;
    return () => void this.#waiting.delete(step);
  }

  /** Call it once. `prologue` runs before Announce, and so has the long limit. */
  async run(reason: ShutdownReason, prologue?: Step): Promise<ShutdownReport> {
    const host = this.#host;
    this.#startedAt = host.clock.now();
    host.emit({ type: 'begin', reason });
    if (prologue) await this.#runStep(prologue, reason);

    for (const phase of PHASES) {
      const held = host.hold?.(phase);
      if (held) {
        const elapsed = this.#elapsed;
        await held;
        this.#startedAt = host.clock.now() - elapsed;
      }
      await this.#runPhase(phase, reason);
    }

    const steps = this.#reports.filter((step) => step !== undefined);
    return createReport(reason, this.#elapsed, steps);
  }

  async #runPhase(phase: Phase, reason: ShutdownReason): Promise<void> {
    const host = this.#host;
    const start = this.#elapsed;
    const stragglers = this.#stragglers.splice(0);
    this.#phaseEndsAt = phase === Phase.Announce ? start + announceLimit(host.limits()) : Infinity;
    host.emit({ type: 'phase-begin', phase });
    // No hook runs inside the call that triggered the shutdown.
    await Promise.resolve();
    await this.#runBands(phase, reason);
    await Promise.all(stragglers);
    host.emit({ type: 'phase-end', phase, durationMs: this.#elapsed - start });
  }

  async #runBands(phase: Phase, reason: ShutdownReason): Promise<void> {
    const beside = new Map<Band, Promise<void>>();
    for (let band = this.#dueBand(phase); band || beside.size > 0; band = this.#dueBand(phase)) {
      if (!band || ![...beside.keys()].every((running) => runsBeside(running, band))) {
        await Promise.all(beside.values());
        beside.clear();
        continue;
      }
      this.#bands!.pop();
      const done = this.#runBand(orderBand(band.steps, this.#host.graph, this.#components), reason);
      if (band.stage === Stage.Beside) beside.set(band, done);
      else await done;
    }
  }

  #dueBand(phase: Phase): Band | undefined {
    if (!this.#bands) {
      this.#bands = intoBands(this.#waiting, this.#host.graph).reverse();
      this.#components = new Components(this.#host.graph);
    }
    const band = this.#bands.at(-1);
    return band && PHASES.indexOf(band.phase) <= PHASES.indexOf(phase) ? band : undefined;
  }

  #runBand(vertices: readonly Vertex[], reason: ShutdownReason): Promise<void> {
    const countdown = new Countdown();
    let unfinished = vertices.length;
    return new Promise((resolve) => {
      const start = async (vertex: Vertex): Promise<void> => {
        const { step } = vertex;
        await (step && this.#waiting.delete(step) && this.#runStep(step, reason));
        for (const next of countdown.end(vertex)) void start(next);
        if (--unfinished === 0) resolve();
      };
      for (const vertex of vertices) if (vertex.before.length === 0) void start(vertex);
    });
  }

  async #runStep(step: Step, reason: ShutdownReason): Promise<void> {
    const host = this.#host;
    const { name, phase } = step;
    const startMs = this.#elapsed;
    const place = this.#reports.push(undefined) - 1;
    this.#running.add(step);
    if (!step.quiet) host.emit({ type: 'step-begin', phase, name });

    const limit = Math.min(stepLimit(host.limits(), this.left), this.#leftInPhase());
    const { unwinding, ...outcome } = await runStep(step, reason, limit, host.clock);
    if (unwinding) {
      await this.#unwind(unwinding);
      step.giveUp?.();
    }

    this.#running.delete(step);
    if (step.quiet && outcome.status === 'ok') return;
    if (step.quiet) host.emit({ type: 'step-begin', phase, name });
    if (outcome.status !== 'ok' && !step.excused) this.#failed = true;
    const report = { name, phase, ...outcome, startMs, durationMs: this.#elapsed - startMs };
    this.#reports[place] = report;
    host.emit({ type: 'step-end', ...report });
  }

  /** Announce ends on time: what still unwinds then does so beside Intake. */
  async #unwind(unwinding: Promise<unknown>): Promise<void> {
    const { clock } = this.#host;
    const limit = unwindLimit(this.left);
    const unwound = settlesWithin(unwinding, limit, clock);
    if (limit <= this.#leftInPhase()) return void (await unwound);
    this.#stragglers.push(unwound);
    await settlesWithin(unwound, this.#leftInPhase(), clock);
  }

  #leftInPhase(): number {
    return Math.max(this.#phaseEndsAt - this.#elapsed, 0);
  }
}
