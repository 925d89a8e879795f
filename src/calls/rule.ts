import type { Trigger } from '../core/source.js';
import type { CallHistory, FollowedCall } from './call-history.js';
import type { Relation, RelationTo } from './dependency-index.js';

/**
 * For how long one shutdown waits for each call that nobody has declared. docs/running-calls.md states
 * this rule for users, with the same numbers. Times count from the trigger.
 */
export class WaitRule {
  /** When Drain began to wait for calls, which is once the declared work had ended. */
  #beganAt = Infinity;
  /** For each loop whose time has begun, when that is over. */
  readonly #loopsEndAt = new Map<object, number>();

  constructor(
    private readonly trigger: Pick<Trigger, 'budget'>,
    private readonly history: CallHistory,
  ) {}

  /** No wait goes on beyond this. */
  get endsAt(): number {
    const { endsAt, totalMs } = this.trigger.budget;
    return Math.min(endsAt, this.#beganAt + totalMs);
  }

  /** Only the first call counts. */
  drainBegins(now: number): void {
    this.#beganAt = Math.min(this.#beganAt, now);
  }

  /** Whether a call that begins now is too late to hold Drain. */
  isLate(now: number): boolean {
    return now > this.#beganAt + this.trigger.budget.graceMs;
  }

  /** A hook may have stopped the loops of its own provider, so their time begins, even if it has before. */
  hookEnded(relationTo: RelationTo, now: number): void {
    const own = this.history.loopsOf(relationTo, 'own');
    for (const loop of own) this.#loopsEndAt.set(loop, now + this.trigger.budget.loopMs);
  }

  /** A loop whose provider has had no hook gets its time when something that it needs is about to close. */
  waitBegins(relationTo: RelationTo, now: number): void {
    for (const loop of this.history.loopsOf(relationTo, 'injected')) {
      if (!this.#loopsEndAt.has(loop)) this.#loopsEndAt.set(loop, now + this.trigger.budget.loopMs);
    }
  }

  /** Until when a call holds back a hook that is related to it in this way. */
  limitOf({ entry, beganAt, isLate }: FollowedCall, relation: Relation): number {
    const { graceMs, callsMs, drainEndsAt } = this.trigger.budget;
    const { kind, provider } = entry;
    if (kind === 'read' || entry.isGivenUp) return 0;

    // Rule 3: a loop gets a moment, once its provider has had the chance to stop it.
    if (entry.isLoop) return this.#loopsEndAt.get(entry) ?? 0;
    // The wait for a loop covers the late calls that it may have made.
    if (isLate && this.history.mayBeOfLoop(entry)) return 0;

    // Rule 4: what has no answer yet may be a long poll, and gets only a few seconds.
    const endsAt =
      kind === 'call' ? this.#beganAt + callsMs : Math.max(this.#beganAt, beganAt) + graceMs;
    // Rule 2: a provider closes after the calls of those that inject it, or may.
    if (relation === 'injected' || (relation === 'unknown' && provider)) return endsAt;
    // Rule 1: any other wait is like Drain's, which a late call does not hold.
    return isLate ? 0 : Math.min(endsAt, drainEndsAt);
  }
}
