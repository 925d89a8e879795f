import { waitWhile, type Entry } from '../../tracking/entry.js';
import { InFlight, type Call } from '../../tracking/in-flight.js';
import { UndeclaredEntry, type UndeclaredKind } from '../../tracking/undeclared-entry.js';

class ListenerEntry extends UndeclaredEntry {
  override get kind(): UndeclaredKind {
    return 'listener';
  }
}

/** Counts the signal and crash listeners of other code, for as long as their promises are pending. */
export class Listeners extends InFlight {
  add(name: string, isWorking: () => boolean): void {
    const call = this.enter(name, undefined);
    void waitWhile(isWorking).then(() => this.leave(call));
  }

  protected override entryFor({ name }: Call): Entry {
    return new ListenerEntry(name);
  }
}
