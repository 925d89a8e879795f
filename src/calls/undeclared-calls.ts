import { Entry, type EntryFacts } from '../tracking/entry.js';
import { InFlight, type Call } from '../tracking/in-flight.js';

/** Describes an undeclared call. It is the `subject` that is passed to `enter()` or `watch()`. */
export interface CallSubject extends Pick<EntryFacts, 'kind' | 'provider'> {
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
    return new Entry(name, { kind, provider, isMethod: Boolean(className), isUndeclared: true });
  }
}
