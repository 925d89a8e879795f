import type { HookAnswers } from '../core/application-parts.js';
import type { ShutdownReport } from '../core/report/report.js';
import type { Step } from '../core/step.js';
import { nextTurn } from '../util/clock.js';
import type { FollowedWork } from './ledger.js';
import type { CallsHost } from './calls-host.js';

/** What is known of a hook that has begun. Times count from the trigger. */
interface BegunHook {
  readonly beganAt: number;
  endedAt?: number;
  /** The calls of its own provider that were running as it began. */
  readonly calls: readonly FollowedWork[];
  /** Whether the shutdown has been waiting for work that the hook may end. */
  readonly wasAwaited: boolean;
  /** Whether it has answered a request that had outlasted its time. */
  hasAnswered?: boolean;
}

/**
 * Finds the hooks that have ended a call or answered a request, among those that `stopFirst` could move. The
 * public members that have no comment are documented on `HookAnswers`.
 */
export class HookEffects implements HookAnswers {
  areExpected = false;
  hasNew = false;
  readonly #begun = new Map<Step, BegunHook>();
  /** How many of those hooks are running. */
  #running = 0;
  /** Resolves when the hook that `spaceOut()` has let through last has had a moment to itself. */
  #spacing = Promise.resolve();

  constructor(private readonly host: CallsHost) {}

  get mayComeNow(): boolean {
    return this.areExpected && this.#running > 0;
  }

  /**
   * While answers are expected, hooks that would begin at the same moment begin two turns of the event loop
   * apart. A hook that answers at once has then ended before the next begins, which shows that it was the one.
   */
  spaceOut(hook: Step): Promise<void> | undefined {
    if (!this.areExpected || !hook.stopFirstName) return undefined;
    const turn = (): Promise<void> => nextTurn(this.host.clock);
    const before = this.#spacing;
    this.#spacing = before.then(turn).then(turn);
    return before;
  }

  hookBegins(hook: Step, hasTurn: boolean): void {
    const { engine, ledger } = this.host;
    if (!hook.stopFirstName) return;
    const calls = ledger.ownWork(hook.owner);
    const wasAwaited = hasTurn || calls.some(({ isLate }) => isLate);
    this.#begun.set(hook, { beganAt: engine.elapsed, calls, wasAwaited });
    this.#running++;
  }

  /** The first hook to end after an answer is taken to have given it. */
  async hookEnded(hook: Step): Promise<void> {
    const { engine, ledger, clock } = this.host;
    const begun = this.#begun.get(hook);
    if (!begun) return;
    begun.endedAt = engine.elapsed;
    // An answer comes a few promise callbacks after the hook has resolved what its request awaited.
    await nextTurn(clock);
    begun.hasAnswered = this.hasNew;
    this.hasNew = false;
    // A call whose promise is polled is seen to have ended only when the calls are listed. So they are listed here,
    // while the hook still counts as running.
    if (begun.hasAnswered) ledger.ownWork(hook.owner);
    this.#running--;
  }

  /** The providers whose hooks have ended work, and how long that work has held the shutdown. */
  get stopFirst(): ShutdownReport['stopFirst'] {
    const { engine, trigger } = this.host;
    const providers = new Set<string>();
    let savesMs = 0;
    for (const [hook, begun] of this.#begun) {
      const { beganAt, endedAt = Infinity, calls, wasAwaited, hasAnswered } = begun;
      // If a call ends more than `loopMs` after the hook, the hook is not taken to have ended it.
      const isStopped = ({ cause, entry, endedAt: at = Infinity }: FollowedWork): boolean =>
        cause === 'ran-beside-hook' && !entry.hasFailed && at <= endedAt + trigger.budget.loopMs;
      if (calls.some(({ cause }) => cause === 'work-cut')) continue;
      if (!hasAnswered && !calls.some(isStopped)) continue;
      providers.add(hook.stopFirstName!);
      if (hasAnswered || wasAwaited) savesMs = Math.max(savesMs, beganAt - engine.announceEndedAt);
    }
    return providers.size > 0 ? { providers: [...providers], savesMs } : undefined;
  }
}
