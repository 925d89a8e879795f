import { Entry } from '../tracking/entry.js';
import { InFlight, type Call } from '../tracking/in-flight.js';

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

/** What an undeclared call is about. */
export interface CallSubject {
  /** Default: `call`. */
  readonly kind?: UndeclaredKind;
  /** The provider whose hook may end the call. With none, any hook may. */
  readonly provider?: object;
  /** Set for a provider's method, whose call has only the method's name. */
  readonly className?: string;
}

/** Counts work that nobody has declared. The subject of each call is a `CallSubject`. */
export class UndeclaredCalls extends InFlight {
  /** @param isIgnored Whether the user has left out the work of this name. */
  constructor(protected readonly isIgnored: (name: string) => boolean) {
    super();
  }

  protected override entryFor(call: Call): Entry | undefined {
    const { kind, provider, className } = call.subject as CallSubject;
    const name = className ? `${className}.${call.name}` : call.name;
    return this.isIgnored(name) ? undefined : new UndeclaredEntry(name, provider, kind);
  }
}
