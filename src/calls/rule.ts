import { Phase } from '../core/phase.js';
import { closesSomething, type Step } from '../core/step.js';
import type { FollowedWork } from './ledger.js';
import type { CallsHost } from './calls-host.js';
import { EXIT, type Relation, type RelationTo } from './dependency-index.js';

/** One wait for work. */
export interface Wait {
  readonly relationTo: RelationTo;
  readonly beganAt: number;
  /** The hook that the wait holds back, if any. */
  readonly hook?: Step | undefined;
}

/**
 * Decides how long one shutdown waits for each piece of work. docs/background-work.md states this rule for
 * users, and "Rule 1" to "Rule 5" below are the numbers there. Times count from the trigger.
 *
 * A "loop" is a call that has run since the start-up. arrivals.ts decides which work is "late", and hook-turns.ts
 * has rule 4.
 */
export class WaitRule {
  /** When Drain began to wait for calls, which is once the declared work had ended. */
  #beganAt = Infinity;
  /** For each loop whose wait has begun, the time at which that wait ends. */
  readonly #loopsEndAt = new Map<object, number>();

  constructor(private readonly host: CallsHost) {}

  /** The time at which every wait for undeclared work ends at the latest. */
  get endsAt(): number {
    const { endsAt, totalMs } = this.host.trigger.budget;
    return Math.min(endsAt, this.#beganAt + totalMs);
  }

  /**
   * Marks the calls that are older than `timeout`, and that a hook of their provider may stop. Such a call may
   * also be finite. So Drain still waits for one that may use a buffer, which is flushed after Drain.
   */
  markPossibleLoops(): void {
    const { engine, ledger, dependencies, clock, trigger } = this.host;
    const steps = engine.waiting;
    for (const [call] of ledger.related(EXIT)) {
      const { isLoop, facts, since, provider } = call.entry;
      if (isLoop || !facts.isMethod || clock.now() - since <= trigger.budget.loopAgeMs) continue;
      const relationOf = (step: Step): unknown => dependencies.ofStep(step)(provider);
      const flushes = (step: Step): unknown =>
        step.isHook && step.phase === Phase.Flush && relationOf(step);
      const mayStop = (step: Step): boolean => closesSomething(step) && relationOf(step) === 'own';
      call.mayBeLoop = steps.some(mayStop) && !steps.some(flushes);
    }
  }

  /** Records that Drain begins to wait for calls. Calling this method again has no effect. */
  declaredWorkEnded(now: number): void {
    this.#beganAt = Math.min(this.#beganAt, now);
  }

  /**
   * A hook that has ended may have stopped the loops of its own provider. So the wait for those loops begins
   * now, or begins again if it had already begun.
   */
  hookEnded(relationTo: RelationTo, now: number): void {
    const own = this.host.ledger.loopsOf(relationTo, 'own');
    for (const loop of own) this.#loopsEndAt.set(loop, now + this.host.trigger.budget.loopMs);
  }

  /**
   * A hook is about to close something. The wait for each loop that needs it begins now, unless it has
   * already begun, as after a hook of the loop's own provider.
   */
  waitBegins(relationTo: RelationTo, now: number): void {
    const { loopMs } = this.host.trigger.budget;
    for (const loop of this.host.ledger.loopsOf(relationTo, 'injected')) {
      if (!this.#loopsEndAt.has(loop)) this.#loopsEndAt.set(loop, now + loopMs);
    }
  }

  /** The time until which a wait lasts for this work, to which it has this `relation`. 0 means not at all. */
  limitOf(work: FollowedWork, relation: Relation, wait: Wait): number {
    if (work.entry.isGivenUp) return 0;
    if (!work.source) return Math.min(this.#limitOfCall(work, relation), this.endsAt);
    // Declared work has the time limit of its source, which then gives up on it.
    return this.#isAwaited(work, relation, wait) ? Infinity : 0;
  }

  /** Rules 1 and 2 for declared work. */
  #isAwaited(
    { isLate, beganAt, chainBeganAt }: FollowedWork,
    relation: Relation,
    wait: Wait,
  ): boolean {
    const { ledger, trigger } = this.host;
    // Near the deadline, work that keeps coming must leave the hooks their time.
    if (beganAt > Math.max(wait.beganAt, trigger.budget.endsAt)) return false;
    if (!isLate || relation !== 'unknown') return !isLate || relation === 'injected';
    // The hook's provider may be giving the source its work, or may be what that work uses. So the hook waits for
    // the work that is there already. It waits for more only if another provider's loop is the likely cause.
    if (chainBeganAt! <= wait.beganAt) return true;
    return (
      !ledger.hasOwnLoop(wait.relationTo) && ledger.loopsOf(wait.relationTo, 'injected').length > 0
    );
  }

  #limitOfCall({ entry, beganAt, isLate, mayBeLoop }: FollowedWork, relation: Relation): number {
    const { graceMs, callsMs, drainEndsAt } = this.host.trigger.budget;
    const { kind, provider } = entry;
    if (kind === 'read') return 0;
    // Only timers that are due within their few seconds are in the ledger.
    if (kind === 'timer') return Infinity;

    // Rule 3: a loop is awaited briefly, and only after its provider has had the chance to stop it.
    if (entry.isLoop) return this.#loopsEndAt.get(entry) ?? 0;
    // A call that may be a loop does not hold back those hooks either, but keeps its time for all others.
    if (mayBeLoop && relation === 'own') return 0;
    // A late call that a loop may have made gets no time of its own. The wait for that loop covers it.
    if (isLate && this.host.ledger.mayComeFromLoop(entry)) return 0;

    // Rule 5: a request that has no answer yet may be a long poll, and gets only a few seconds. So does a
    // signal or crash listener.
    const endsAt =
      kind === 'call'
        ? Math.min(this.#beganAt, beganAt) + callsMs
        : Math.max(this.#beganAt, beganAt) + graceMs;
    // Rule 2: a provider closes after the calls of the providers that inject it, or that may inject it.
    if (relation === 'injected' || (relation === 'unknown' && provider)) return endsAt;
    // Rule 1: any other wait works like Drain's, which does not wait for a late call.
    return isLate ? 0 : Math.min(endsAt, drainEndsAt);
  }
}
