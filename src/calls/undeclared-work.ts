import type { Log } from '../core/log.js';
import type { Settings } from '../core/settings.js';
import type { Built, Construction, Provider, Providers } from '../nest-compat/providers.js';
import type { OnBegin } from '../tracking/activity.js';
import { waitWhile, type Entry } from '../tracking/entry.js';
import { classNameOf, hasMethods, isObject, peek } from '../util/shape.js';
import { withLongerStacks } from '../util/stack-trace-limit.js';
import { show } from '../util/text.js';
import { ClientConnections } from './connections.js';
import { dueWithin, isPending, timersOf } from './held-timers.js';
import { Outbound } from './outbound.js';
import { ownerOf, RunningCalls, type CallOwner } from './running-calls.js';
import { UndeclaredCalls, type CallSubject } from './undeclared-calls.js';

/** The library's own frames above the caller of `app.close()` nearly fill a stack trace of the default length. */
const MAX_CALLER_FRAMES = 50;

const timerNameOf = ({ instance, token }: Provider): string =>
  `timer of ${classNameOf(instance) ?? token}`;

/**
 * Counts the work that nobody has declared, for as long as the application lives. That work consists of calls
 * of providers' `async` methods, outbound HTTP requests, writes to connections, the queries and messages that
 * integrations report, providers' timers, and other code's signal and crash listeners. `Waits` waits for it.
 */
export class UndeclaredWork {
  /** The queries and messages that integrations report, and the signal and crash listeners of other code. */
  readonly ofPackages = new UndeclaredCalls((name) => this.isIgnored(name));
  /** The process's client connections. Unset in a testing module, and with `runningCalls: false`. */
  connections?: ClientConnections;
  readonly #calls = new RunningCalls((name) => this.isIgnored(name));
  readonly #outbound = new Outbound((name) => this.isIgnored(name));
  readonly #counters = [this.#calls, this.#outbound, this.ofPackages];
  readonly #settings: Pick<Settings, 'given' | 'ignoredCalls' | 'isTesting'>;
  readonly #providers: Providers;

  constructor(
    settings: Pick<Settings, 'given' | 'ignoredCalls' | 'isTesting'>,
    providers: Providers,
  ) {
    this.#settings = settings;
    this.#providers = providers;
  }

  /** Whether an outbound request has no answer yet. */
  get awaitsAnswer(): boolean {
    return this.#outbound.awaitsAnswer;
  }

  /** As `follow()` of a source's work. */
  follow(onBegin?: OnBegin): Entry[] {
    return this.#counters.flatMap((counter) => counter.follow(onBegin));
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
    this.#countWhile(name, { kind: 'listener' }, isWorking);
  }

  /**
   * Counts the timers in providers' fields that fire once, and within `ms`. Returns whether there were any.
   *
   * @param skipped The providers to leave out. Each provider that has such a timer is added, so that a timer which
   * sets itself again is awaited only once.
   */
  followTimers(ms: number, skipped: Set<object>): boolean {
    // A test's timers may be fake, and its suite has hundreds of shutdowns.
    if (!this.#isOn || this.#settings.isTesting) return false;
    const before = skipped.size;
    for (const one of this.#providers.all) {
      const timers = skipped.has(one.instance) ? [] : dueWithin(ms, timersOf(one, this.#providers));
      if (timers.length === 0) continue;
      skipped.add(one.instance);
      // `refresh()` sets a timer again, and could put it off for ever.
      const starts = timers.map(({ _idleStart }) => _idleStart);
      const isWorking = (): boolean =>
        timers.some((timer, at) => isPending(timer) && timer._idleStart === starts[at]);
      this.#countWhile(timerNameOf(one), { kind: 'timer', provider: one.instance }, isWorking);
    }
    return skipped.size > before;
  }

  /** A name for each pending timer in a provider's fields. */
  heldTimers(): string[] {
    const providers = this.#providers;
    return providers.all.flatMap((one) => timersOf(one, providers).map(() => timerNameOf(one)));
  }

  /** Switches the counting of outbound requests and connections on or off, to match the current settings. */
  followNetwork(): void {
    // A request or a connection does not show which application it belongs to, and in a test it may be the
    // test's own.
    const isOn = this.#isOn && !this.#settings.isTesting;
    this.#outbound.listen(isOn);
    this.connections = isOn ? ClientConnections.watch() : undefined;
  }

  running(): Entry[] {
    return this.#counters.flatMap((counter) => counter.running());
  }

  /**
   * Marks the provider calls and outbound requests that are running as loops. Queries, messages and listeners
   * are never loops, however early they begin.
   */
  markLoops(): void {
    for (const entry of [...this.#calls.running(), ...this.#outbound.running()])
      entry.isLoop = true;
    this.connections?.markLoops();
  }

  /**
   * Call this from `app.close()`. A method that awaits that call cannot end before the shutdown does, so the calls
   * that the stack trace names are marked as loops, which do not hold the shutdown.
   */
  markCallersAsLoops(): void {
    const running = this.#calls.running();
    if (running.length === 0) return;
    const stack = withLongerStacks(MAX_CALLER_FRAMES, () => String(new Error().stack));
    const names = new Set(stack.split(/\s+/));
    for (const entry of running) entry.isLoop ||= names.has(entry.name);
  }

  /** Returns the names of the work that has not ended, for the report, and stops counting that work. */
  takeUnfinished(): string[] {
    this.#outbound.listen(false);
    return this.#counters.flatMap((counter) => counter.takeUnfinished());
  }

  /** Warns of each `Class.method` in `runningCalls.ignore` that no provider has. */
  warnOfUnknownNames(log: Log): void {
    const owners = [...this.#calls.owners.values()];
    // A name with a space stands for a request, a query or a listener, and not for a method.
    for (const name of this.#settings.ignoredCalls.filter((one) => !one.includes(' '))) {
      const [, className, method = ''] = /^([^\s.]+)\.(\S+)$/.exec(name) ?? [];
      const hasIt = (owner: CallOwner): boolean =>
        owner.className === className &&
        [owner.prototype, ...this.#providers.nodesOf(owner.provider)].some((holder) =>
          hasMethods(holder, [method]),
        );
      if (owners.some(hasIt)) continue;
      log.warnOnce(`runningCalls.ignore names ${show(name)}, but no provider has such a method.`);
    }
  }

  #countWhile(name: string, subject: CallSubject, isWorking: () => boolean): void {
    const call = this.ofPackages.enter(name, subject);
    void waitWhile(isWorking).then(() => this.ofPackages.leave(call));
  }

  get #isOn(): boolean {
    return this.#settings.given.runningCalls !== false;
  }

  isIgnored(name: string): boolean {
    return !this.#isOn || this.#settings.ignoredCalls.includes(name);
  }
}
