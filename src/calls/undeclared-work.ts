import type { Log } from '../core/log.js';
import type { Settings } from '../core/settings.js';
import type { Built, Construction, Providers } from '../nest-compat/providers.js';
import { waitWhile } from '../tracking/entry.js';
import type { InFlight } from '../tracking/in-flight.js';
import { hasMethods, isObject, peek } from '../util/shape.js';
import { show } from '../util/text.js';
import { ClientConnections } from './connections.js';
import { Outbound } from './outbound.js';
import { ownerOf, RunningCalls, type CallOwner } from './running-calls.js';
import { UndeclaredCalls, type UndeclaredEntry } from './undeclared-entry.js';

/**
 * Counts the work that nobody has declared, for as long as the application lives. That work consists of calls
 * of providers' `async` methods, outbound HTTP requests, writes to connections, the queries and messages that
 * integrations report, and other code's signal and crash listeners. `UndeclaredDrain` waits for it.
 */
export class UndeclaredWork {
  /** The queries and messages that integrations report, and the signal and crash listeners of other code. */
  readonly ofPackages = new UndeclaredCalls((name) => this.#isIgnored(name));
  /** The process's client connections. Unset in a testing module, and with `runningCalls: false`. */
  connections?: ClientConnections;
  readonly #calls = new RunningCalls((name) => this.#isIgnored(name));
  readonly #outbound = new Outbound((name) => this.#isIgnored(name));
  readonly #counters = [this.#calls, this.#outbound, this.ofPackages];
  readonly #settings: Pick<Settings, 'given' | 'ignoredCalls' | 'isTesting'>;

  constructor(settings: Pick<Settings, 'given' | 'ignoredCalls' | 'isTesting'>) {
    this.#settings = settings;
  }

  /** Whether an outbound request has no answer yet. */
  get awaitsAnswer(): boolean {
    return this.#outbound.awaitsAnswer;
  }

  /** Sets a callback that is given each piece of work as it begins, unless a hook has started that work. */
  set onBegin(listener: ((entry: UndeclaredEntry) => void) | undefined) {
    for (const counter of this.#counters) counter.onBegin = listener as InFlight['onBegin'];
  }

  /** Counts the calls of the instance that `construct` builds, from its constructor on. */
  construct<T>({ provider, prototype }: Construction, construct: () => T): T {
    return prototype && this.#isOn
      ? this.#calls.whileConstructing(provider, prototype, construct)
      : construct();
  }

  /**
   * Records the owner of an instance whose constructor has just returned. `ownerOf()` does so as a side
   * effect.
   */
  readonly constructed = ownerOf;

  /** Counts the calls of an instance from `moduleRef.create()`, from its constructor on. */
  create({ provider, prototype }: Construction, creation: Promise<object>): void {
    if (prototype && this.#isOn) this.#calls.whileCreating(provider, prototype, creation);
  }

  /**
   * Counts the calls of an instance that Nest has built. An object from `useFactory` or `useValue` is counted
   * only if its class has `@Injectable()`, which leaves out database drivers and the like.
   */
  add({ wrapper, instance, prototype }: Built): void {
    if (!this.#isOn || !isObject(instance)) return;
    const type = peek(instance, 'constructor');
    if (!prototype && !(isObject(type) && Reflect.getOwnMetadata('__injectable__', type))) return;
    const isNew = prototype !== undefined;
    this.#calls.addInstance(wrapper, prototype ?? Object.getPrototypeOf(instance), instance, isNew);
  }

  followListener(name: string, isWorking: () => boolean): void {
    const call = this.ofPackages.enter(name, { kind: 'listener' });
    void waitWhile(isWorking).then(() => this.ofPackages.leave(call));
  }

  /** Switches the counting of outbound requests and connections on or off, to match the current settings. */
  followNetwork(): void {
    // A request or a connection does not show which application it belongs to, and in a test it may be the
    // test's own.
    const isOn = this.#isOn && !this.#settings.isTesting;
    this.#outbound.listen(isOn);
    this.connections = isOn ? ClientConnections.watch() : undefined;
  }

  running(): UndeclaredEntry[] {
    return this.#counters.flatMap((counter) => counter.running()) as UndeclaredEntry[];
  }

  /**
   * Marks the provider calls and outbound requests that are running as loops. Queries, messages and listeners
   * are never loops, however early they begin.
   */
  markLoops(): void {
    const entries = [...this.#calls.running(), ...this.#outbound.running()] as UndeclaredEntry[];
    for (const entry of entries) entry.isLoop = true;
  }

  /** Returns the names of the work that has not ended, for the report, and stops counting that work. */
  takeUnfinished(): string[] {
    this.#outbound.listen(false);
    return this.#counters.flatMap((counter) => counter.takeUnfinished());
  }

  /** Warns of each `Class.method` in `runningCalls.ignore` that no provider has. */
  warnOfUnknownNames(providers: Pick<Providers, 'nodesOf'>, log: Log): void {
    const owners = [...this.#calls.owners.values()];
    // A name with a space stands for a request, a query or a listener, and not for a method.
    for (const name of this.#settings.ignoredCalls.filter((one) => !one.includes(' '))) {
      const [, className, method = ''] = /^([^\s.]+)\.(\S+)$/.exec(name) ?? [];
      const hasIt = (owner: CallOwner): boolean =>
        owner.className === className &&
        [owner.prototype, ...providers.nodesOf(owner.provider)].some((holder) =>
          hasMethods(holder, [method]),
        );
      if (owners.some(hasIt)) continue;
      log.warnOnce(`runningCalls.ignore names ${show(name)}, but no provider has such a method.`);
    }
  }

  get #isOn(): boolean {
    return this.#settings.given.runningCalls !== false;
  }

  #isIgnored(name: string): boolean {
    return !this.#isOn || this.#settings.ignoredCalls.includes(name);
  }
}
