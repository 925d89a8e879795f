import { Entry } from '../../tracking/entry.js';
import type { UndeclaredEntry } from '../../tracking/undeclared-entry.js';
import type { Clock } from '../../util/clock.js';
import type { Needs, Relation } from './needs.js';

/**
 * How long after one call the next may begin, and still continue it. That is enough for a stream to
 * get its next chunk from a disk or a nearby server, and less than the period of any usual timer.
 */
export const QUIET_MS = 10;

/** A call or an outbound request, while a shutdown follows it. */
export interface Work {
  readonly entry: UndeclaredEntry;
  readonly chain: Chain;
  /** Whether its chain was there before it. */
  readonly isRepeat: boolean;
  /** Whether it began after a hook had closed something that it needs. */
  readonly isLate: boolean;
}

/** The calls of one method, for as long as they overlap or follow each other with no quiet between. */
export class Chain {
  /** What the hooks that have run are to it. */
  readonly closedBy = new Set<Relation>();
  readonly works = new Set<Work>();
  /** Set from the end of a call until the next begins, or until it is quiet. `entry` ends then. */
  gap?: { readonly after: Work; readonly entry: Entry };

  constructor(
    readonly name: string,
    readonly provider: object | undefined,
  ) {}

  /** Oldest first. Some work is found to have ended only by this look at it. */
  *running(): Generator<Work, undefined> {
    for (const work of this.works) if (work.entry.isRunning) yield work;
  }

  /** If the chain has a loop, this is one. */
  get oldest(): Work | undefined {
    return this.running().next().value;
  }
}

/** The undeclared work that is running during one shutdown, and the hooks that have run. */
export class Chains {
  readonly #clock: Clock;
  readonly #needs: Needs;
  /** Two providers may have one class, and so one name. */
  readonly #byName = new Map<string, Chain[]>();
  readonly #hookOwners = new Set<object | undefined>();

  constructor(clock: Clock, needs: Needs) {
    this.#clock = clock;
    this.#needs = needs;
  }

  get all(): Chain[] {
    return [...this.#byName.values()].flat();
  }

  /** What a hook has started is not late for that hook, but only for what its provider injects. */
  add(entry: UndeclaredEntry, isOfHook: boolean): Work {
    const known = this.#byName.get(entry.name)?.find(({ provider }) => provider === entry.provider);
    const chain = known ?? this.#start(entry);
    const { closedBy, provider } = chain;
    const isLate = isOfHook ? closedBy.has('injected') : closedBy.size > 0 && Boolean(provider);
    const work = { entry, chain, isRepeat: chain === known, isLate };
    chain.works.add(work);
    chain.gap?.entry.end();
    return work;
  }

  /** Timers tell when it is quiet, and not the time: a stall of the process holds the next call up too. */
  end(work: Work): void {
    const { chain } = work;
    const clock = this.#clock;
    chain.gap?.entry.end();
    chain.works.delete(work);
    const entry = new Entry(chain.name);
    chain.gap = { after: work, entry };
    // Only a signal or a crash calls a listener again, so none follows by itself.
    const quietMs = work.entry.kind === 'listener' ? 0 : QUIET_MS;
    // After a stall timers come before I/O, so the second wait lets the sockets be polled.
    let cancel = clock.after(quietMs, () => (cancel = clock.after(0, () => entry.end())));
    entry.onEnd = () => {
      cancel();
      chain.gap = undefined;
      if (chain.works.size === 0) this.#forget(chain);
    };
  }

  /** The chains that a hook of `owner` is something to. */
  relatedTo(owner: object | undefined): Map<Chain, Relation> {
    const related = new Map<Chain, Relation>();
    for (const chain of this.all) {
      const relation = this.#needs.relation(chain.provider, owner);
      if (relation) related.set(chain, relation);
    }
    return related;
  }

  /** @param related What `relatedTo()` gives for that owner. */
  noteHookOf(owner: object | undefined, related: ReadonlyMap<Chain, Relation>): void {
    this.#hookOwners.add(owner);
    for (const [chain, relation] of related) chain.closedBy.add(relation);
  }

  #start({ name, provider }: UndeclaredEntry): Chain {
    const chain = new Chain(name, provider);
    for (const owner of this.#hookOwners) {
      const relation = this.#needs.relation(provider, owner);
      if (relation) chain.closedBy.add(relation);
    }
    this.#byName.set(name, [...(this.#byName.get(name) ?? []), chain]);
    return chain;
  }

  #forget(chain: Chain): void {
    const others = this.#byName.get(chain.name)!.filter((other) => other !== chain);
    if (others.length > 0) this.#byName.set(chain.name, others);
    else this.#byName.delete(chain.name);
  }
}
