import type { Log } from '../core/log.js';
import type { Settings } from '../core/settings.js';
import type { Built, Construction, Providers } from '../nest-compat/providers.js';
import { waitWhile } from '../tracking/entry.js';
import type { InFlight } from '../tracking/in-flight.js';
import { hasMethods, isObject, peek } from '../util/shape.js';
import { show } from '../util/text.js';
import { ClientConnections } from './connections.js';
import { Outbound } from './outbound.js';
import { ownerOf, RunningCalls, type Owner } from './running-calls.js';
import { UndeclaredCalls, type UndeclaredEntry } from './undeclared-entry.js';

/**
 * Counts the work that nobody has declared, for as long as the application lives: calls of providers'
 * `async` methods, outbound HTTP requests, connections, what integrations see, and other code's signal
 * and crash listeners.
 */
export class UndeclaredWork {
  readonly ofPackages = new UndeclaredCalls((name) => this.#isIgnored(name));
  /** Set while the settings say that the process's connections count. */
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

  /** While it is set, it is given each piece of work as it begins, unless a hook has started that. */
  set onBegin(listener: ((entry: UndeclaredEntry) => void) | undefined) {
    for (const counter of this.#counters) counter.onBegin = listener as InFlight['onBegin'];
  }

  /** Counts the calls of the instance that `construct` builds, from its constructor on. */
  construct<T>({ provider, prototype }: Construction, construct: () => T): T {
    return prototype && this.#isOn
      ? this.#calls.whileConstructing(provider, prototype, construct)
      : construct();
  }

  readonly constructed = ownerOf;

  /** The same for an instance from `moduleRef.create()`. */
  create({ provider, prototype }: Construction, creation: Promise<object>): void {
    if (prototype && this.#isOn) this.#calls.whileCreating(provider, prototype, creation);
  }

  /** Of what a factory or `useValue` gives, only `@Injectable()` classes count, and so no driver does. */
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

  /** Counts outbound requests and connections, if the settings now say so. */
  followNetwork(): void {
    // Neither tells which application it belongs to, and in a test it may be the test's.
    const isOn = this.#isOn && !this.#settings.isTesting;
    this.#outbound.listen(isOn);
    this.connections = isOn ? ClientConnections.watch() : undefined;
  }

  running(): UndeclaredEntry[] {
    return this.#counters.flatMap((counter) => counter.running()) as UndeclaredEntry[];
  }

  /** Takes the running calls and requests for loops. Queries, messages and listeners are none, however early they begin. */
  markLoops(): void {
    const entries = [...this.#calls.running(), ...this.#outbound.running()] as UndeclaredEntry[];
    for (const entry of entries) entry.isLoop = true;
  }

  /** For the report: names the work that has not ended, which then no longer counts. */
  takeUnfinished(): string[] {
    this.#outbound.listen(false);
    return this.#counters.flatMap((counter) => counter.takeUnfinished());
  }

  /** Warns of each `Class.method` in `runningCalls.ignore` that no provider has. */
  warnOfUnknownNames(providers: Pick<Providers, 'nodesOf'>, log: Log): void {
    const owners = [...this.#calls.owners.values()];
    // A name with a space is that of a request, a query or a listener.
    for (const name of this.#settings.ignoredCalls.filter((one) => !one.includes(' '))) {
      const [, className, method = ''] = /^([^\s.]+)\.(\S+)$/.exec(name) ?? [];
      const hasIt = (owner: Owner): boolean =>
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
