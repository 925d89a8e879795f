// An `onModuleDestroy` may stop work or close a connection, and nothing tells which. Once the time is up that
// no longer matters: the work would be cut anyway, so a hook that closes takes nothing from it, and a hook
// that stops saves it. This is rule 4 of docs/background-work.md. It applies to the two hooks that `stopFirst`
// can move, `onModuleDestroy` and `beforeApplicationShutdown`.
import type { Turns } from '../core/application-parts.js';
import { intoBands } from '../core/order/bands.js';
import type { Step } from '../core/step.js';
import { ignore } from '../util/waiters.js';
import type { FollowedWork } from './ledger.js';
import type { CallsHost } from './calls-host.js';

interface Turn {
  /** The long calls of the hook's provider. */
  readonly calls: readonly FollowedWork[];
  /**
   * Until this time, what the provider injects stays open for those calls. That is half of the time that is
   * left, since the calls may be saving their work, or may be waiting for the hook of what they inject.
   */
  readonly ownUntil: number;
}

/** Decides which hooks get a turn. The public members that have no comment are documented on `Turns`. */
export class HookTurns implements Turns {
  readonly given = new Map<Step, Turn>();
  isTimeUp = false;
  /** Cancels the second round of turns. */
  cancel = ignore;

  constructor(private readonly host: CallsHost) {}

  give(onTurn: (hook: string, calls: string[]) => void): void {
    const { engine, trigger, clock } = this.host;
    const giveRound = (): void => {
      const isDue = (hook: Step): unknown => !this.given.has(hook) && this.callsToEnd(hook);
      for (const hook of engine.waiting.filter((one) => isDue(one) && !this.#isNeeded(one))) {
        const names = this.note(hook).calls.map(({ entry }) => entry.name);
        onTurn(hook.name, names);
        // The first round is given a moment before the time is up.
        clock.after(trigger.budget.drainEndsAt - engine.elapsed, () => void engine.start(hook));
      }
    };
    this.isTimeUp = true;
    giveRound();
    // The second round starts the hooks that the first round skipped only because another hook of that round had to
    // run before them.
    if (this.given.size > 0)
      this.cancel = clock.after(this.#halfOfRest, () => engine.guard(giveRound));
  }

  /**
   * If the hook is due for a turn, returns a test for the calls that it may end, and so does not wait for. Those
   * are all long calls, since a caller lasts as long as the call that it awaits. The exception is a call of
   * another provider that has just had its own turn. Declared work has had its time, and counts only by its calls.
   *
   * A hook that `give()` has left alone gets its turn in this way, when its place in the order comes.
   */
  callsToEnd(hook: Step): ((call: FollowedWork) => boolean) | undefined {
    if (!this.isTimeUp || !hook.stopFirstName || this.#longCallsOf(hook).length === 0) return;
    const { elapsed } = this.host.engine;
    const others = [...this.given].filter(
      ([{ owner }, turn]) => owner !== hook.owner && elapsed < turn.ownUntil,
    );
    const saving = new Set(others.flatMap(([, { calls }]) => calls));
    return (call) => call.source !== undefined || (this.#isLong(call) && !saving.has(call));
  }

  /** Notes that a hook gets its turn. */
  note(hook: Step): Turn {
    const turn = {
      calls: this.#longCallsOf(hook),
      ownUntil: this.host.engine.elapsed + this.#halfOfRest,
    };
    this.given.set(hook, turn);
    return turn;
  }

  /** Whether this provider's calls may be reacting to the turn of its own hook, or of one that it injects. */
  isReacting(provider: object | undefined): boolean {
    const { dependencies } = this.host;
    return [...this.given.keys()].some(
      ({ owner }) => provider && dependencies.ofHook(owner)(provider),
    );
  }

  /**
   * Whether something that the plan runs before this hook may need what the hook closes: another hook, a worker
   * that has not been told to stop yet, or a callback such as `onAbandoned`.
   */
  #isNeeded(hook: Step): boolean {
    const { engine, graph, dependencies } = this.host;
    const unfinished = [...engine.running.filter((step) => !step.concurrent), ...engine.waiting];
    const bands = intoBands(unfinished, graph);
    const last = bands.findIndex((band) => band.steps.includes(hook));
    const steps = bands.slice(0, last + 1).flatMap((band) => band.steps);
    // The hook may also close a client that its provider injects, unless that has a hook of its own. Only the
    // steps before Close can rely on such a client.
    const clients = graph
      .clientsOf(hook.owner!)
      .filter((one) => !unfinished.some(({ owner }) => owner === one));
    const needsAny = (user: object | undefined): boolean =>
      [hook.owner, ...clients].some((closed) => dependencies.between(closed, user));

    return steps.some((step, index) => {
      if (step.hasCallbacks?.()) {
        return graph.all.some(
          ({ instance }) => needsAny(instance) && dependencies.between(step.subject, instance),
        );
      }
      if (this.given.has(step) || !(step.isHook || step.concurrent)) return false;
      if (step.phase !== hook.phase) return (step.holders ?? [step.owner]).some(needsAny);
      const relation = dependencies.betweenSteps(hook, step);
      // A provider's own hooks run in the order in which they are listed.
      return relation === 'own' ? index < steps.indexOf(hook) : relation;
    });
  }

  get #halfOfRest(): number {
    return (this.host.trigger.budget.endsAt - this.host.engine.elapsed) / 2;
  }

  /** A loop is left out, because the shutdown has not been waiting for it. */
  #longCallsOf({ owner }: Step): FollowedWork[] {
    return this.host.ledger
      .ownWork(owner)
      .filter((call) => !call.source && !call.entry.isLoop && this.#isLong(call));
  }

  /** A younger call shows that its work is making progress, and is awaited as usual. */
  #isLong({ entry }: FollowedWork): boolean {
    return this.host.clock.now() - entry.since > this.host.trigger.budget.graceMs;
  }
}
