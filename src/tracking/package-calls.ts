import type { Entry } from './entry.js';
import type { Call } from './in-flight.js';
import { UndeclaredCalls, UndeclaredEntry, type UndeclaredKind } from './undeclared-entry.js';

/** What a call of `PackageCalls` is about. */
export interface PackageWork {
  readonly kind: UndeclaredKind;
  /** The provider whose hook ends it. With none, any hook may. */
  readonly provider?: object;
}

/** Unlike a provider's call, it is not taken for a loop when it has begun during the start-up. */
export class PackageEntry extends UndeclaredEntry {}

/** Undeclared work that an integration sees, such as a query. Each call's subject is a `PackageWork`. */
export class PackageCalls extends UndeclaredCalls {
  protected override entryFor({ name, subject }: Call): Entry | undefined {
    const { provider, kind } = subject as PackageWork;
    return this.isIgnored(name) ? undefined : new PackageEntry(name, provider, kind);
  }
}
