import { Entry } from '../tracking/entry.js';
import { InFlight } from '../tracking/in-flight.js';

/**
 * - `call`: a call of a provider's method, a query, a message with no acknowledgement yet, or the answer to an outbound write while it arrives.
 * - `unanswered`: an outbound write that has no answer yet, and so may be a long poll.
 * - `read`: an outbound read, or an open stream.
 * - `listener`: the promise of other code's signal or crash listener, which may wait for anything.
 */
export type UndeclaredKind = 'call' | 'unanswered' | 'read' | 'listener';

/** A call, an outbound request or a listener, which no source of work accounts for. */
export class UndeclaredEntry extends Entry {
  override readonly isUndeclared = true;
  /** Whether it has run since the start-up, so that only a hook will end it. */
  isLoop = false;

  /** @param provider What stands for its provider in the graph. Only a call has one. */
  constructor(
    name: string,
    readonly provider?: object,
    private readonly fixedKind: UndeclaredKind = 'call',
  ) {
    super(name);
  }

  get kind(): UndeclaredKind {
    return this.fixedKind;
  }
}

/** Counts calls whose entries are undeclared ones. */
export abstract class UndeclaredCalls extends InFlight {
  /** @param isIgnored Whether the user has left out the work of this name. */
  constructor(protected readonly isIgnored: (name: string) => boolean) {
    super();
  }
}
