import type { Entry } from '../tracking/entry.js';
import type { Call } from '../tracking/in-flight.js';
import { UndeclaredCalls, UndeclaredEntry, type UndeclaredKind } from './undeclared-entry.js';

/** What a call of `PackageCalls` is about. */
export interface PackageWork {
  readonly kind: UndeclaredKind;
  /** The provider whose hook ends it. With none, any hook may. */
  readonly provider?: object;
}

/** Undeclared work of other packages, such as a query or a signal listener. Each call's subject is a `PackageWork`. */
export class PackageCalls extends UndeclaredCalls {
  protected override entryFor({ name, subject }: Call): Entry | undefined {
    const { provider, kind } = subject as PackageWork;
    return this.isIgnored(name) ? undefined : new UndeclaredEntry(name, provider, kind);
  }
}
