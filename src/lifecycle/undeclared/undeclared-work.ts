import { Phase } from '../../engine/phase.js';
import { isPlainClose, type ShutdownReason } from '../../engine/reason.js';
import { closesSomething, type Step } from '../../engine/step.js';
import type { Built, Construction } from '../../nest-compat/providers.js';
import { letFileOperationsEnd } from '../../process/leftovers.js';
import { processListeners } from '../../process/process-listeners.js';
import { allowCollection } from '../../tracking/garbage.js';
import { Outbound } from '../../tracking/outbound.js';
import { RunningCalls, type Owner } from '../../tracking/running-calls.js';
import { UndeclaredEntry } from '../../tracking/undeclared-entry.js';
import { systemClock } from '../../util/clock.js';
import { hasMethods, isObject, peek } from '../../util/shape.js';
import { show } from '../../util/text.js';
import type { Coordinator } from '../coordinator.js';
import type { Feature } from '../feature.js';
import { SEQUENCE } from '../sequence.js';
import { budgetFor, type Occasion } from './budget.js';
import { Listeners } from './listeners.js';
import { Waits } from './waits.js';

/** A call is a loop once it has run for this many times `timeout`. */
const LOOP_TIMEOUTS = 10;
/** A wait forces a garbage collection once it has lasted this share of `timeout`. */
const COLLECTION_SHARE = 1 / 5;

/**
 * Finds the work that nobody has declared, which is calls of providers' `async` methods, outbound
 * HTTP requests and other code's listeners, and hands it to the `Waits` of each shutdown.
 */
export class UndeclaredWork implements Feature {
  /** The work of sources that the forced collection has dropped. `waits` names the rest. */
  dropped: string[] = [];
  readonly #calls = new RunningCalls((name) => this.#isIgnored(name));
  readonly #outbound = new Outbound((name) => this.#isIgnored(name));
  readonly #listeners = new Listeners();
  readonly #counters = [this.#calls, this.#outbound, this.#listeners];
  readonly #host: Coordinator;
  #waits?: Waits;
  #forbidCollection?: () => void;

  constructor(host: Coordinator) {
    this.#host = host;
  }

  /** The waiting of this shutdown. It begins with Announce, when the options are sure to be known. */
  get waits(): Waits {
    return (this.#waits ??= this.#follow(this.#host.reason!));
  }

  /** The names of the work that the shutdown is waiting for now. */
  get awaited(): string[] {
    return this.#waits?.awaitedNames() ?? [];
  }

  get #isOn(): boolean {
    return this.#host.settings.given.runningCalls !== false;
  }

  construct<T>({ provider, prototype }: Construction, construct: () => T): T {
    return prototype && this.#isOn
      ? this.#calls.whileConstructing(provider, prototype, construct)
      : construct();
  }

  create({ provider, prototype }: Construction, creation: Promise<object>): void {
    if (prototype && this.#isOn) this.#calls.whileCreating(provider, prototype, creation);
  }

  /** Of what a factory or `useValue` gives, only `@Injectable()` classes count, and no driver's. */
  add({ wrapper, instance, prototype }: Built): void {
    if (!this.#isOn || !isObject(instance)) return;
    const type = peek(instance, 'constructor');
    if (!prototype && !(isObject(type) && Reflect.getOwnMetadata('__injectable__', type))) return;
    const isNew = prototype !== undefined;
    this.#calls.add(wrapper, prototype ?? Object.getPrototypeOf(instance), instance, isNew);
  }

  followListener(name: string, isWorking: () => boolean): void {
    if (!this.#isIgnored(name)) this.#listeners.add(name, isWorking);
  }

  onOptions(): void {
    // A request does not tell which application has sent it, and in a test it may be the test's.
    this.#outbound.listen(
      this.#isOn && !this.#host.settings.isTesting && this.#host.state !== 'stopped',
    );
  }

  onBuilt(): void {
    if (this.#host.state === 'starting') this.#markLoops(Infinity);
  }

  onReady(): void {
    this.#markLoops(Infinity);
    const owners = [...this.#calls.owners.values()];
    for (const name of this.#ignored) {
      const [, className, method] = /^([^\s.]+)\.(\S+)$/.exec(name) ?? [];
      if (
        name.includes(' ') ||
        owners.some((owner) => owner.className === className && this.#has(owner, method!))
      )
        continue;
      this.#host.log.warnOnce(
        `runningCalls.ignore names ${show(name)}, but no provider has such a method.`,
      );
    }
  }

  onPhase(phase: Phase): void {
    if (phase === Phase.Announce) this.#waits ??= this.#follow(this.#host.reason!);
    if (phase === Phase.Close) this.waits.orderHooks(this.#host.round.engine!.waiting);
  }

  beforeStep(step: Step): Promise<void> | undefined {
    return closesSomething(step) ? this.waits.beforeHook(step.owner) : undefined;
  }

  steps(): Step[] {
    return [
      {
        name: 'undeclared work',
        ...SEQUENCE.undeclaredWork,
        quiet: true,
        run: async ({ signal }) => {
          await this.waits.afterHooks();
          if (processListeners.isExiting) await letFileOperationsEnd(signal);
          await this.waits.end();
        },
        pending: () => [],
      },
    ];
  }

  /** Stops following the work, and gives the names of what has not ended. */
  stop(): string[] {
    this.#outbound.listen(false);
    this.#forbidCollection?.();
    for (const counter of this.#counters) counter.onBegin = undefined;
    return this.#running().map(({ name }) => name);
  }

  onReopen(): void {
    this.#waits = undefined;
    this.dropped = [];
    for (const counter of this.#counters) counter.forget();
  }

  #follow(reason: ShutdownReason): Waits {
    const { settings, startUp, providers, sources, round } = this.#host;
    const { limits } = settings;
    const engine = round.engine!;
    // With an empty event loop, nothing but a hook can end what is running.
    const areAllLoops = startUp.wasInterrupted || reason.kind === 'idle';
    this.#markLoops(areAllLoops ? Infinity : systemClock.now() - LOOP_TIMEOUTS * limits.timeout);
    const waits = new Waits({
      clock: systemClock,
      graph: providers,
      budget: budgetFor(this.#occasionOf(reason), limits),
      elapsed: () => engine.elapsed,
    });
    for (const entry of this.#running()) waits.add(entry);
    // This runs inside the user's call, which a fault of ours must not reach.
    for (const counter of this.#counters) {
      counter.onBegin = (entry) => engine.guard(() => waits.add(entry as UndeclaredEntry));
    }
    this.#forbidCollection = allowCollection({
      // On Node 20 it would take a request's `AbortSignal.timeout()` out of an `AbortSignal.any()`.
      isDue: (ms) => ms >= limits.timeout * COLLECTION_SHARE && !this.#outbound.awaitsAnswer,
      look: () => engine.guard(() => [sources.stillRunning(), this.#running()]),
      onDropped: (work) => work instanceof UndeclaredEntry || this.dropped.push(work.name),
    });
    return waits;
  }

  #occasionOf(reason: ShutdownReason): Occasion {
    const { settings } = this.#host;
    if (isPlainClose(reason)) return settings.isTesting ? 'test' : 'developer';
    if (settings.isFromDeveloper(reason)) return 'developer';
    return reason.kind === 'crash' ? 'crash' : 'deploy';
  }

  get #ignored(): readonly string[] {
    const { runningCalls } = this.#host.settings.given;
    return (isObject(runningCalls) && runningCalls.ignore) || [];
  }

  #isIgnored(name: string): boolean {
    return !this.#isOn || this.#ignored.includes(name);
  }

  #has({ prototype, provider }: Owner, method: string): boolean {
    const holders = [prototype, ...this.#host.providers.nodesOf(provider)];
    return holders.some((holder) => hasMethods(holder, [method]));
  }

  #running(): UndeclaredEntry[] {
    return this.#counters.flatMap((counter) => counter.running()) as UndeclaredEntry[];
  }

  #markLoops(begunBefore: number): void {
    for (const entry of this.#running()) {
      entry.isLoop ||= entry.kind !== 'listener' && entry.since < begunBefore;
    }
  }
}
