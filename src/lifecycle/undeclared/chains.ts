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
  /** Whether it overlaps or closely follows an earlier call of the same method. */
  readonly isRepeat: boolean;
  /** Whether it began after a hook had closed something that it needs. */
  readonly isLate: boolean;
}

/** The calls of one method, for as long as they overlap or follow each other with no quiet between. */
export class Chain {
  /** How the hooks that have run are related to its provider. */
  readonly closedBy = new Set<Relation>();
  readonly works = new Set<Work>();
  /** The pause after a call, for at most `QUIET_MS`. Its `entry` ends with it, so that it can be awaited. */
  gap?: { readonly after: Work; readonly entry: Entry };

  constructor(
    readonly name: string,
    readonly provider: object | undefined,
  ) {}

  /** Oldest first. Work that is polled is found here to have ended. */
  *running(): Generator<Work, undefined> {
    for (const work of this.works) if (work.entry.isRunning) yield work;
  }

  /** Loops are older than all other calls, so if the chain has a loop, this is one. */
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

  /** @param isOfHook Whether a hook has started it. It is then late only if an injected provider has closed. */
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

  /**
   * Opens the gap after a call. Timers measure it, and not the clock: if the event loop is blocked,
   * the next call is held up too, and the chain has not gone quiet.
   */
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
      if (chain.works.size === 0) this.#remove(chain);
    };
  }

  /** The chains that may need what a hook of `owner` closes. With no owner, that is all of them. */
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

  #remove(chain: Chain): void {
    const others = this.#byName.get(chain.name)!.filter((other) => other !== chain);
    if (others.length > 0) this.#byName.set(chain.name, others);
    else this.#byName.delete(chain.name);
  }
}
