import type { StopContext } from '../core/source.js';
import type { CallHistory, FollowedCall } from './call-history.js';
import type { Relation, RelationTo } from './dependency-index.js';

/**
 * Decides how long one shutdown waits for each undeclared call. docs/background-work.md states this rule for
 * users, and "Rule 1" to "Rule 4" below are the numbers there. Times count from the trigger.
 *
 * A "loop" is a call that has run since the start-up. A call is "late" if it began more than the budget's
 * `graceMs` after Drain began to wait for calls.
 */
export class WaitRule {
  /** When Drain began to wait for calls, which is once the declared work had ended. */
  #beganAt = Infinity;
  /** For each loop whose wait has begun, the time at which that wait ends. */
  readonly #loopsEndAt = new Map<object, number>();

  constructor(
    private readonly trigger: Pick<StopContext, 'budget'>,
    private readonly history: CallHistory,
  ) {}

  /** The time at which every wait for undeclared work ends at the latest. */
  get endsAt(): number {
    const { endsAt, totalMs } = this.trigger.budget;
    return Math.min(endsAt, this.#beganAt + totalMs);
  }

  /** Records when Drain begins to wait for calls. Calling this method again has no effect. */
  drainBegins(now: number): void {
    this.#beganAt = Math.min(this.#beganAt, now);
  }

  /** Whether a call that begins now is late, so that Drain does not wait for it. */
  isLate(now: number): boolean {
    return now > this.#beganAt + this.trigger.budget.graceMs;
  }

  /**
   * A hook that has ended may have stopped the loops of its own provider. So the wait for those loops begins
   * now, or begins again if it had already begun.
   */
  hookEnded(relationTo: RelationTo, now: number): void {
    const own = this.history.loopsOf(relationTo, 'own');
    for (const loop of own) this.#loopsEndAt.set(loop, now + this.trigger.budget.loopMs);
  }

  /**
   * A hook is about to close something. The wait for each loop that needs it begins now, unless it has
   * already begun, as after a hook of the loop's own provider.
   */
  waitBegins(relationTo: RelationTo, now: number): void {
    for (const loop of this.history.loopsOf(relationTo, 'injected')) {
      if (!this.#loopsEndAt.has(loop)) this.#loopsEndAt.set(loop, now + this.trigger.budget.loopMs);
    }
  }

  /** The time until which a hook with this `relation` waits for the call. 0 means that it does not wait. */
  limitOf({ entry, beganAt, isLate }: FollowedCall, relation: Relation): number {
    const { graceMs, callsMs, drainEndsAt } = this.trigger.budget;
    const { kind, provider } = entry;
    if (kind === 'read' || entry.isGivenUp) return 0;

    // Rule 3: a loop is awaited briefly, and only after its provider has had the chance to stop it.
    if (entry.isLoop) return this.#loopsEndAt.get(entry) ?? 0;
    // A late call that a loop may have made gets no time of its own. The wait for that loop covers it.
    if (isLate && this.history.mayComeFromLoop(entry)) return 0;

    // Rule 4: a request that has no answer yet may be a long poll, and gets only a few seconds. So does a
    // signal or crash listener.
    const endsAt =
      kind === 'call' ? this.#beganAt + callsMs : Math.max(this.#beganAt, beganAt) + graceMs;
    // Rule 2: a provider closes after the calls of the providers that inject it, or that may inject it.
    if (relation === 'injected' || (relation === 'unknown' && provider)) return endsAt;
    // Rule 1: any other wait works like Drain's, which does not wait for a late call.
    return isLate ? 0 : Math.min(endsAt, drainEndsAt);
  }
}
