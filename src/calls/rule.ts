import { Phase } from '../core/phase.js';
import { closesSomething, type Step } from '../core/step.js';
import type { FollowedCall } from './call-history.js';
import type { CallsHost } from './calls-host.js';
import { EXIT, type Relation, type RelationTo } from './dependency-index.js';

/**
 * Decides how long one shutdown waits for each undeclared call. docs/background-work.md states this rule for
 * users, and "Rule 1" to "Rule 5" below are the numbers there. Times count from the trigger.
 *
 * A "loop" is a call that has run since the start-up. A call is "late" if it began more than the budget's
 * `graceMs` after Drain began to wait for calls. hook-turns.ts has rule 4.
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
   * also be finite. So Drain still waits for one that may use an executor or a buffer, which would not take its
   * work after Drain.
   */
  markPossibleLoops(): void {
    const { engine, history, dependencies, clock, trigger } = this.host;
    const steps = engine.waiting;
    for (const [call] of history.related(EXIT)) {
      const { isLoop, isOfPackage, since, provider } = call.entry;
      if (isLoop || isOfPackage || clock.now() - since <= trigger.budget.loopAgeMs) continue;
      const relationOf = (owner?: object): unknown => dependencies.ofHook(owner)(provider);
      const endsWithDrain = ({ isHook, phase, owner, subject }: Step): unknown =>
        subject
          ? relationOf(subject) === 'injected'
          : isHook && phase === Phase.Flush && relationOf(owner);
      const mayStop = (step: Step): boolean =>
        closesSomething(step) && relationOf(step.owner) === 'own';
      call.mayBeLoop = steps.some(mayStop) && !steps.some(endsWithDrain);
    }
  }

  /** Records when Drain begins to wait for calls. Calling this method again has no effect. */
  drainBegins(now: number): void {
    this.#beganAt = Math.min(this.#beganAt, now);
  }

  /** Whether a call that begins now is late, so that Drain does not wait for it. */
  isLate(now: number): boolean {
    return now > this.#beganAt + this.host.trigger.budget.graceMs;
  }

  /**
   * A hook that has ended may have stopped the loops of its own provider. So the wait for those loops begins
   * now, or begins again if it had already begun.
   */
  hookEnded(relationTo: RelationTo, now: number): void {
    const own = this.host.history.loopsOf(relationTo, 'own');
    for (const loop of own) this.#loopsEndAt.set(loop, now + this.host.trigger.budget.loopMs);
  }

  /**
   * A hook is about to close something. The wait for each loop that needs it begins now, unless it has
   * already begun, as after a hook of the loop's own provider.
   */
  waitBegins(relationTo: RelationTo, now: number): void {
    const { loopMs } = this.host.trigger.budget;
    for (const loop of this.host.history.loopsOf(relationTo, 'injected')) {
      if (!this.#loopsEndAt.has(loop)) this.#loopsEndAt.set(loop, now + loopMs);
    }
  }

  /** The time until which a hook with this `relation` waits for the call. 0 means that it does not wait. */
  limitOf({ entry, beganAt, isLate, mayBeLoop }: FollowedCall, relation: Relation): number {
    const { graceMs, callsMs, drainEndsAt } = this.host.trigger.budget;
    const { kind, provider } = entry;
    if (kind === 'read' || entry.isGivenUp) return 0;

    // Rule 3: a loop is awaited briefly, and only after its provider has had the chance to stop it.
    if (entry.isLoop) return this.#loopsEndAt.get(entry) ?? 0;
    // A call that may be a loop does not hold back those hooks either, but keeps its time for all others.
    if (mayBeLoop && relation === 'own') return 0;
    // A late call that a loop may have made gets no time of its own. The wait for that loop covers it.
    if (isLate && this.host.history.mayComeFromLoop(entry)) return 0;

    // Rule 5: a request that has no answer yet may be a long poll, and gets only a few seconds. So does a
    // signal or crash listener.
    const endsAt =
      kind === 'call' ? this.#beganAt + callsMs : Math.max(this.#beganAt, beganAt) + graceMs;
    // Rule 2: a provider closes after the calls of the providers that inject it, or that may inject it.
    if (relation === 'injected' || (relation === 'unknown' && provider)) return endsAt;
    // Rule 1: any other wait works like Drain's, which does not wait for a late call.
    return isLate ? 0 : Math.min(endsAt, drainEndsAt);
  }
}
