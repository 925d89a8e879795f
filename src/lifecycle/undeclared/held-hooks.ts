import type { ShutdownReport } from '../../engine/report.js';
import type { Step } from '../../engine/step.js';
import type { Budget } from '../../tracking/budget.js';
import type { Clock } from '../../util/clock.js';
import type { DeclaredStep } from '../declared-step.js';
import type { Chains, Work } from './chains.js';
import type { Needs } from './needs.js';

/** A hook that may be a consumer's drain. */
export interface Suspect {
  readonly name: string;
  readonly stopFirstName: string;
  /** For how long undeclared work had been awaited when it began. */
  readonly heldMs: number;
}

interface HeldHook extends Suspect {
  /** The calls that its provider may have made, and that had not gone quiet when it began. */
  readonly calls: readonly string[];
  readonly beganAt: number;
  endedAt?: number;
  /** Whether any call was going on at some time while it ran. */
  ranBesideCalls: boolean;
}

/**
 * Finds the hooks that may belong in `stopFirst`: calls have held one back for seconds, and it has
 * then ended them, or has run long while they went on. A hook that closes a pool can look the same.
 */
export class HeldHooks {
  readonly #hooks: HeldHook[] = [];

  /** @param heldMs Gives for how long undeclared work has been awaited. */
  constructor(
    private readonly host: { readonly clock: Clock; readonly trigger: { readonly budget: Budget } },
    private readonly chains: Chains,
    private readonly needs: Needs,
    private readonly heldMs: () => number,
  ) {}

  /** The same step. If it could be in `stopFirst`, its run is noted. */
  watch(step: DeclaredStep): Step {
    const { name, stopFirstName, owner } = step;
    if (stopFirstName === undefined) return step;
    const { clock, trigger } = this.host;
    const run: Step['run'] = async (context) => {
      const heldMs = this.heldMs();
      if (heldMs < trigger.budget.heldMs) return step.run(context);
      const chains = this.chains.all.filter(({ oldest, gap }) => isCall(oldest ?? gap?.after));
      const calls = chains
        .filter(({ provider }) => provider && this.needs.mayCall(owner!, provider))
        .map((chain) => chain.name);
      const ranBesideCalls = chains.length > 0;
      const hook: HeldHook = {
        name,
        stopFirstName,
        heldMs,
        calls,
        ranBesideCalls,
        beganAt: clock.now(),
      };
      this.#hooks.push(hook);
      try {
        await step.run(context);
      } finally {
        hook.endedAt = clock.now();
      }
    };
    return { ...step, run };
  }

  began(work: Work): void {
    if (!isCall(work)) return;
    for (const hook of this.#hooks) hook.ranBesideCalls ||= hook.endedAt === undefined;
  }

  suspects({ work }: ShutdownReport): Suspect[] {
    const { clock, trigger } = this.host;
    // What ran beside a hook and then ended well was not cut.
    const unended = work.flatMap(({ name, cause }) => (cause === 'ran-beside-hook' ? [] : name));
    return this.#hooks.filter(({ calls, ranBesideCalls, beganAt, endedAt = clock.now() }) => {
      const ranLong = ranBesideCalls && endedAt - beganAt >= trigger.budget.heldMs / 2;
      return ranLong || (calls.length > 0 && !calls.some((call) => unended.includes(call)));
    });
  }
}

/** Loops and open streams hold no hook back. */
function isCall(work: Work | undefined): boolean {
  return work !== undefined && !work.entry.isLoop && work.entry.kind !== 'read';
}
