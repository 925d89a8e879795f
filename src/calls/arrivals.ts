// Tells work that keeps arriving from work that is only long. This is the second sentence of rule 1 in
// docs/background-work.md: after Drain's first 5 s, work that arrives is "late", and no longer holds Drain, since
// only a hook may be able to stop it.
import type { Source } from '../core/source.js';
import type { Step } from '../core/step.js';
import type { ScopedWork } from '../tracking/origin.js';
import type { CallsHost } from './calls-host.js';
import { QUIET_MS, type FollowedWork } from './ledger.js';

/** What a piece of work passes on to the work that it causes. */
interface Lineage {
  readonly work: FollowedWork;
  /** The names of the work and of all that has led to it. */
  readonly names: readonly string[];
  /**
   * The names from the latest one that was new in the chain on. Work that has one of these names again has made no
   * progress, and may be a poller.
   */
  readonly sinceNew: readonly string[];
  /** Whether any of that is declared work. */
  readonly hasDeclared: boolean;
}

/** A source that has a `stop` ends its work by itself, and a `finish` that runs only once must follow all of it. */
const isOpenEnded = ({ holder, stop, finish, finishesAgain }: Source): unknown =>
  holder && !stop && (!finish || finishesAgain);

const including = (names: readonly string[], name: string): readonly string[] =>
  names.includes(name) ? names : [...names, name];

/** Decides which work is late. Times count from the trigger. */
export class Arrivals {
  /** When declared work that arrives begins to be late. */
  #declaredLateAt = Infinity;
  /** The same for undeclared work, whose 5 s begin when the declared work has ended or is late. */
  #undeclaredLateAt = Infinity;
  /** The work that has no scope to show what it causes, since it began before the shutdown or is a timer. */
  readonly #unscoped = new Set<Lineage>();
  /** For a provider or a source's stand-in: the hooks and workers of the providers that may give it work. */
  readonly #stoppers = new Map<object, Step[]>();
  /** The last piece of late work of each provider. */
  readonly #late = new Map<object | undefined, FollowedWork>();

  constructor(private readonly host: CallsHost) {}

  drainBegins(): void {
    this.#declaredLateAt = Math.min(this.#declaredLateAt, this.#afterGrace);
  }

  declaredWorkEnded(): void {
    this.#undeclaredLateAt = Math.min(this.#undeclaredLateAt, this.#afterGrace);
  }

  /** Adds work that can never be late, because it began before the shutdown, or the shutdown itself has found it. */
  addUnscoped(work: FollowedWork): void {
    const lineage = this.add(work, undefined, true);
    if (!work.entry.isLoop && work.entry.kind !== 'read') this.#unscoped.add(lineage);
  }

  /**
   * Adds work that has just begun, and marks it if it is late.
   *
   * @param cause The entry of the work in whose scope it has begun.
   * @param isExempt Whether the work is never late, as that of a hook.
   */
  add(work: FollowedWork, cause: ScopedWork | undefined, isExempt: boolean): Lineage {
    const { entry, source } = work;
    let parent = cause?.lineage as Lineage | undefined;
    // A scope outlives its work in any timer or socket that the work has left behind.
    if (parent && !this.#isGoingOn(parent, this.host.trigger.budget.graceMs)) parent = undefined;
    const { names = [], sinceNew = [], hasDeclared = false } = parent ?? {};
    const lineage = {
      work,
      names: including(names, entry.name),
      sinceNew: including(names.includes(entry.name) ? sinceNew : [], entry.name),
      hasDeclared: hasDeclared || source !== undefined,
    };
    entry.lineage = lineage;
    work.chainBeganAt = hasDeclared ? parent!.work.chainBeganAt : work.beganAt;
    work.isLate = !isExempt && this.#isLate(work, parent);
    if (!work.isLate) return lineage;
    this.#undeclaredLateAt = Math.min(this.#undeclaredLateAt, work.beganAt);
    this.#late.set(work.provider, work);
    return lineage;
  }

  /** Whether work has been late that a hook may yet stop. */
  get keepsArriving(): boolean {
    return [...this.#late.values()].some((work) => this.mayBeStopped(work));
  }

  /** Whether a hook or a worker is yet to end whose provider may be giving work to this one. */
  mayBeStopped({ provider, source }: Pick<FollowedWork, 'provider' | 'source'>): boolean {
    const { engine, dependencies } = this.host;
    if (!provider) return false;
    if (!this.#stoppers.has(provider)) {
      const callers = source ? provider : dependencies.anyOf(() => dependencies.usersOf(provider));
      const mayStop = (step: Step): unknown =>
        step.owner &&
        (step.isHook ? !step.stopsIn : step.concurrent) &&
        ['own', 'unknown'].includes(dependencies.ofStep(step)(callers)!);
      this.#stoppers.set(provider, [...engine.running, ...engine.waiting].filter(mayStop));
    }
    return this.#stoppers.get(provider)!.some((step) => engine.isUnfinished(step));
  }

  #isLate(work: FollowedWork, parent: Lineage | undefined): boolean {
    const { source, beganAt } = work;
    if (beganAt <= (source ? this.#declaredLateAt : this.#undeclaredLateAt)) return false;
    // The user has declared this work to be finite. So it is late only if a hook may be needed to stop it.
    if (source && !(isOpenEnded(source) && this.mayBeStopped(work))) return false;

    const causes = parent ? [parent] : this.#possibleCauses(work);
    if (causes.length === 0 || parent?.work.isLate) return true;
    // What awaited work has caused is not late, unless it is a poller. A chain that goes through declared work is
    // taken for finite, as a crawler is.
    return !causes.some(({ hasDeclared }) => hasDeclared) && this.#isPoller(work, causes);
  }

  /**
   * A poller is a call that has caused itself again, with nothing new in between, and that a hook may stop. The hook
   * of another provider counts only if the call's provider has called itself. Otherwise it may be a bus.
   */
  #isPoller(work: FollowedWork, causes: readonly Lineage[]): boolean {
    const { entry, provider } = work;
    const cycle = causes.find(({ sinceNew }) => sinceNew.includes(entry.name));
    if (!cycle || !this.mayBeStopped(work)) return false;
    const isOwn = (step: Step): boolean => this.host.dependencies.ofStep(step)(provider) === 'own';
    return cycle.work.provider === provider || this.#stoppers.get(provider!)!.some(isOwn);
  }

  /** For work that has begun in no scope: the awaited work that may have caused it, since it has no scope either. */
  #possibleCauses({ entry, source }: FollowedWork): Lineage[] {
    for (const one of this.#unscoped) {
      if (one.work.mayBeLoop || !this.#isGoingOn(one, QUIET_MS)) this.#unscoped.delete(one);
    }
    return !source && this.host.ledger.mayComeFromLoop(entry) ? [] : [...this.#unscoped];
  }

  #isGoingOn({ work: { entry, endedAt = Infinity } }: Lineage, marginMs: number): boolean {
    return !entry.isGivenUp && this.host.engine.elapsed - endedAt <= marginMs;
  }

  get #afterGrace(): number {
    return this.host.engine.elapsed + this.host.trigger.budget.graceMs;
  }
}
