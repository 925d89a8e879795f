import { Entry } from '../tracking/entry.js';
import { InFlight, type Call } from '../tracking/in-flight.js';

/**
 * The kind of a piece of undeclared work, which decides how long a shutdown waits for it.
 *
 * - `call`: a call of a provider's method, a query, a message that has not been acknowledged yet, or the
 *   answer to an outbound write while that answer arrives.
 * - `unanswered`: an outbound write that has no answer yet, and so may be a long poll.
 * - `read`: an outbound read, or an open stream.
 * - `listener`: the promise of other code's signal or crash listener, which may wait for anything.
 */
export type UndeclaredKind = 'call' | 'unanswered' | 'read' | 'listener';

/** A call, an outbound request or a listener, which no source of work accounts for. */
export class UndeclaredEntry extends Entry {
  override readonly isUndeclared = true;
  /** Whether the work has run since the start-up, so that only a hook is expected to end it. */
  isLoop = false;
  /** Whether the work is a query or a message that an integration has reported. That is no loop, however old. */
  isOfPackage = false;

  /**
   * @param provider The object that identifies the work's provider in the dependency graph. Outbound requests
   * and listeners have none.
   */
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

  /** Whether the work has no answer yet, and shows that it may never have one by design. */
  get mayBeSubscription(): boolean {
    return false;
  }
}

/** Describes an undeclared call. It is the `subject` that is passed to `enter()` or `watch()`. */
export interface CallSubject {
  /** Default: `call`. */
  readonly kind?: UndeclaredKind;
  /** The provider whose hook may end the call. If there is none, any hook may end it. */
  readonly provider?: object;
  /** Set for a provider's method. The call's own name is only the method's, and this is put in front of it. */
  readonly className?: string;
}

/** Counts work that nobody has declared. The subject of each call is a `CallSubject`. */
export class UndeclaredCalls extends InFlight {
  /** @param isIgnored Whether the user's `runningCalls` option leaves out the work of this name. */
  constructor(protected readonly isIgnored: (name: string) => boolean) {
    super();
  }

  protected override entryFor(call: Call): Entry | undefined {
    const { kind, provider, className } = call.subject as CallSubject;
    const name = className ? `${className}.${call.name}` : call.name;
    if (this.isIgnored(name)) return undefined;
    return Object.assign(new UndeclaredEntry(name, provider, kind), { isOfPackage: !className });
  }
}
