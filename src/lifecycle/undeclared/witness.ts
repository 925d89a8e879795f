import { WORK_CAUSES, type NamedWork, type WorkCause } from '../../engine/report.js';
import type { Chain, Chains, Work } from './chains.js';
import type { Needs, Relation } from './needs.js';

/**
 * Notes what happens to undeclared work: what was running, or began, when something that it needs
 * was closed. How long the shutdown had waited for it plays no part.
 */
export class Witness {
  readonly #chains: Chains;
  readonly #needs: Needs;
  readonly #isOverdue: (work: Work) => boolean;
  /** The worst that has happened to each piece of work that is still running. */
  readonly #causes = new Map<Work, WorkCause>();
  readonly #interrupted = new WeakSet<Chain>();
  readonly #named = new Map<string, NamedWork>();

  constructor(chains: Chains, needs: Needs, isOverdue: (work: Work) => boolean) {
    this.#chains = chains;
    this.#needs = needs;
    this.#isOverdue = isOverdue;
  }

  began(work: Work): void {
    if (work.entry.kind === 'read') return;
    if (this.#interrupted.has(work.chain)) this.#blame(work, 'work-cut');
    else if (work.isLate) this.#blame(work, 'began-after-close');
  }

  /** A hook is about to run. `related` has the chains that may need what it closes. */
  closing(related: ReadonlyMap<Chain, Relation>): void {
    // A call that has been stuck in the hook's provider may be waiting for that hook, as for the
    // flush of a batch. So may its callers.
    const mayRelease = [...related].some(
      ([{ oldest }, relation]) => relation === 'own' && oldest && this.#isOverdue(oldest),
    );
    for (const work of loopsFirst(related.keys())) {
      const { entry, chain } = work;
      if (entry.kind === 'read') continue;
      if (related.get(chain) === 'injected' && !(mayRelease && this.#isOverdue(work))) {
        this.#blame(work, 'work-cut');
      } else if (!entry.isLoop) {
        this.#blame(work, 'ran-beside-hook');
      }
    }
    this.interrupt([...related.keys()].filter((chain) => related.get(chain) === 'injected'));
  }

  ended(work: Work): void {
    const { entry, chain } = work;
    if (entry.hasFailed && entry.isLoop && chain.closedBy.size > 0) {
      this.#blame(work, 'ran-beside-hook');
    } else if (entry.hasFailed && this.#causes.get(work) === 'ran-beside-hook') {
      // It has rejected after the hook, so the hook has cut it, unless that is how a loop was stopped.
      if (!this.#mayBeOfLoop(work)) this.#blame(work, 'work-cut');
    }
    // If it ran beside a close, that close may have dropped its promise, and its cause stays.
    if (entry.canNeverEnd && entry.provider && !this.#causes.has(work)) {
      this.#causes.set(work, 'never-settles');
    }
    this.#record(work);
  }

  /** These chains had not gone quiet at a close. A further call shows that it has cut them. */
  interrupt(chains: Iterable<Chain>): void {
    for (const chain of chains) this.#interrupted.add(chain);
  }

  /** All work that did not end before what it needs was closed. What still runs is cut by the exit. */
  named(): NamedWork[] {
    for (const work of loopsFirst(this.#chains.all)) {
      if (work.entry.kind === 'read') this.#blame(work, 'open-request');
      // A listener that still runs may have had something to save, but may as well be a watchdog.
      else if (work.entry.kind === 'listener') this.#blame(work, 'ran-beside-hook');
      // A single call that began after a close already has its cause. One of a chain is cut.
      else if (!work.isLate || work.isRepeat) this.#blame(work, 'work-cut');
    }
    for (const work of this.#causes.keys()) this.#record(work);
    return [...this.#named.values()];
  }

  /**
   * Notes a cause, unless a worse one is known. A loop is never "cut", as it has no end to reach. Nor
   * is a call that a loop may have made, since nothing tells those from other calls.
   */
  #blame(work: Work, cause: WorkCause): void {
    const isToBlame = (loop: Work): boolean =>
      loop.entry.isLoop && (cause === 'work-cut' || this.#causes.get(loop) === 'unstopped-loop');
    const endless = work.entry.provider ? 'unstopped-loop' : 'open-request';
    const found = [work, ...this.#callersOf(work)].some(isToBlame) ? endless : cause;
    const known = this.#causes.get(work);
    if (!known || WORK_CAUSES.indexOf(found) < WORK_CAUSES.indexOf(known)) {
      this.#causes.set(work, found);
    }
  }

  /** Whether a loop may have made this call. One that began after the start-up shows as an overdue call. */
  #mayBeOfLoop(work: Work): boolean {
    return this.#callersOf(work).some(
      (caller) =>
        caller.entry.isLoop ||
        (caller.entry.provider === work.entry.provider && this.#isOverdue(caller)),
    );
  }

  /** Of each chain that may have started this work, the oldest call. */
  #callersOf({ entry }: Work): Work[] {
    if (entry.kind === 'listener') return [];
    return this.#chains.all
      .filter(({ provider }) => provider && this.#needs.mayCall(provider, entry.provider))
      .flatMap(({ oldest }) => oldest ?? []);
  }

  #record(work: Work): void {
    const cause = this.#causes.get(work);
    if (!cause) return;
    this.#causes.delete(work);
    const { name } = work.entry;
    const count = (this.#named.get(`${cause} ${name}`)?.count ?? 0) + 1;
    this.#named.set(`${cause} ${name}`, { name, cause, count });
  }
}

/** The cause of a call depends on that of the loop which may have made it, so loops are judged first. */
function loopsFirst(chains: Iterable<Chain>): Work[] {
  return [...chains]
    .flatMap((chain) => [...chain.running()])
    .sort((a, b) => Number(b.entry.isLoop) - Number(a.entry.isLoop));
}
