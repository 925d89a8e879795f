// Defines what an integration is, and the `Kit` through which it finds, patches and drains its package's
// objects.
import type { UndeclaredCalls } from '../calls/undeclared-calls.js';
import type { Log } from '../core/log.js';
import { Phase } from '../core/phase.js';
import type { Registry } from '../core/registry.js';
import type { AppRun } from '../core/app-run.js';
import type { Settings } from '../core/settings.js';
import type { Source } from '../core/source.js';
import type { Step } from '../core/step.js';
import type { Providers } from '../nest-compat/providers.js';
import { describePackage } from '../nest-compat/self-check.js';
import { InFlight } from '../tracking/in-flight.js';
import { patch, type Layer, type Method, type Patch } from '../util/patch.js';
import { hasMethods } from '../util/shape.js';
import { withLongerStacks } from '../util/stack-trace-limit.js';
import { messageOf } from '../util/text.js';

/**
 * How many frames an integration's patch puts between the application's call, such as `emit()`, and the code
 * that it reaches, such as a listener. That is more than a whole stack trace has by default.
 */
const FRAMES_PER_PATCH = 13;

/** Describes how one package is drained. To add an integration, write its file and list it in `list.ts`. */
export interface Integration<Option extends string = string> {
  /** The integration's key in the `integrations` option. */
  readonly option: Option;
  readonly package: string;
  /**
   * Other packages that set timers for this package's work. The `check` command ignores their timers, as it
   * ignores those of `package`.
   */
  readonly timersIn?: readonly string[];
  /** The supported versions, as docs/integrations.md states them. The tests run on both ends of the range. */
  readonly versions: string;
  /** Called once for each application, before any provider is built. */
  setUp(kit: Kit): void;
}

export const defineIntegration = <const Option extends string>(
  integration: Integration<Option>,
): Integration<Option> => integration;

/**
 * Sets up the draining of one object of the package.
 *
 * @param name A provider's token, the path to a field, or else the name of the object's class.
 * @param holder The provider that holds `instance` in a field, or `instance` itself if it is a provider.
 */
type Attach<T> = (instance: T, name: string, holder: object | undefined) => void;

type SourceOptions = Omit<Source, 'phase' | 'work'> & { phase?: Phase; work?: InFlight };

/**
 * Tells the package's objects from all others: either a few rare method names, or a test that calls no
 * getter. A shape should match every version of the package, so that an unsupported version gets a warning.
 */
export type Shape = readonly string[] | ((instance: object) => boolean);

/** What one call of `onInstance()` or `onHeld()` has registered. */
export interface Recogniser {
  /** Whether it also applies to the objects in providers' fields. */
  readonly inFields: boolean;
  matches(instance: object): boolean;
  readonly attach: Attach<object>;
}

/** The parts of the application that integrations use. */
export interface KitHost {
  readonly log: Log;
  readonly settings: Settings;
  readonly registry: Registry;
  readonly providers: Providers;
  /** Counts work that may never end, and that is therefore awaited by the rule in docs/background-work.md. */
  readonly undeclared: UndeclaredCalls;
  readonly currentRun: () => AppRun;
}

/**
 * The tools of one integration in one application. If the integration's code throws inside `attempt()`, an
 * `attach` callback or a patch, the kit logs a warning in place of the error.
 */
export class Kit {
  readonly recognisers: Recogniser[] = [];
  hasAttached = false;
  /** The actions of `onBuilt()`. They wait for the options, which may switch the integration off. */
  #deferred?: (() => void)[] = [];
  /**
   * The functions that undo what the running `attempt()` has attached. Outside an attempt, they undo all that
   * has been attached so far, and are kept only until the options are known.
   */
  #undo?: (() => void)[] = [];

  /** @param offer Passes an object that a patch has come across to all integrations, so that one can attach. */
  constructor(
    readonly host: KitHost,
    readonly integration: Integration,
    readonly offer: (instance: object) => void,
  ) {}

  /** Whether the shutdown has been triggered. */
  get isStopping(): boolean {
    return this.host.currentRun().stopping.aborted;
  }

  get isOn(): boolean {
    return this.host.settings.given.integrations?.[this.integration.option] !== false;
  }

  /**
   * Calls `attach` for each provider, application, transport server and `@Client()` that has this shape. A
   * shape survives a bundler, which a class name does not. If `attach` throws, a warning is logged.
   *
   * The first integration that recognises an object gets it, and the object's fields are not searched. That
   * is so even if the integration is switched off. Otherwise another integration would drain the connections
   * inside the object.
   */
  onInstance<T>(shape: Shape, attach: Attach<T>, inFields = false): void {
    const matches = (instance: object): boolean => {
      try {
        // Every integration checks every provider, and `in` is the quickest way to rule a provider out.
        if (typeof shape === 'function') return shape(instance);
        return shape[0]! in instance && hasMethods(instance, shape);
      } catch {
        // The object only resembles one of the package's, as a mock does.
        return false;
      }
    };
    this.recognisers.push({
      inFields,
      matches,
      attach: (instance, name, holder) =>
        this.attempt(() => {
          attach(instance as T, name, holder);
          this.hasAttached = true;
        }),
    });
  }

  /**
   * Like `onInstance()`, but also for the objects that providers hold in their fields. Fields are searched
   * when a provider is built, during its init hooks, when the application is ready, for a plan, and at the
   * trigger. So an object may already have running work when it is found.
   */
  onHeld<T>(shape: Shape, attach: Attach<T>): void {
    this.onInstance(shape, attach, true);
  }

  /** Calls back once all providers are built and all options are known, if the integration is on. */
  onBuilt(action: () => void): void {
    if (this.#deferred) this.#deferred.push(action);
    else action();
  }

  /** Adds a source, which by default stops at the trigger. Count its work in the returned source's `work`. */
  addSource(options: SourceOptions): Source<InFlight> {
    const { phase = Phase.Announce, work = new InFlight() } = options;
    // `options` is not copied, because its `name` may be a getter, for queues that are known only later.
    const source = Object.assign(options, { phase, work, isDiscovered: true });
    this.host.registry.addSource(source);
    this.#undo?.push(() => this.host.registry.removeSource(source));
    return source;
  }

  addStep(step: Step): void {
    const remove = this.host.registry.addStep(step);
    this.#undo?.push(remove);
  }

  /** Tells the report that a job has gone back to its queue. */
  noteHandedBack(job: string): void {
    this.host.currentRun().shutdown?.addHandedBack(job);
  }

  /**
   * `patch()` for this application. It throws if the method is missing. The patch has no effect while the
   * integration is off, or after it has been undone.
   */
  readonly patch: Patch = (target, key, around) => {
    let isUndone = false;
    const guarded: Layer = (proceed, args, self) =>
      this.isOn && !isUndone
        ? this.#runLayer(around as Layer, proceed, args, self)
        : proceed(...args);
    patch(target, key, guarded as typeof around, this);
    this.#undo?.push(() => (isUndone = true));
  };

  /**
   * Runs `attach`, if the integration is on. If `attach` throws, the sources, steps and patches that it has
   * added are undone, and the error is logged as a warning.
   */
  attempt(attach: () => void): void {
    const outer = this.#undo;
    const undo: (() => void)[] = (this.#undo = []);
    try {
      if (this.isOn) attach();
      outer?.push(...undo);
    } catch (error) {
      undo.forEach((action) => action());
      this.#warn(error);
    }
    this.#undo = outer;
  }

  /**
   * Runs the actions of `onBuilt()`, or undoes everything if the options switch the integration off.
   * Asynchronous options arrive only when the integration has already attached to some providers.
   */
  applyOptions(): void {
    const actions = this.isOn ? this.#deferred : this.#undo;
    this.#deferred = this.#undo = undefined;
    actions?.forEach((action) => action());
  }

  /**
   * Runs an integration's patch. If the patch's own code throws, the package's method still runs exactly
   * once, and the caller gets its result. An error from the package's method is passed on.
   */
  #runLayer(layer: Layer, proceed: Method, args: unknown[], self: unknown): unknown {
    let state = 'not called' as 'not called' | 'entered' | 'returned';
    let result: unknown;
    const noted: Method = function (...given) {
      state = 'entered';
      result = proceed.apply(this, given);
      state = 'returned';
      return result;
    };
    try {
      return withLongerStacks(FRAMES_PER_PATCH, () => layer(noted, args, self));
    } catch (error) {
      if (state === 'entered') throw error;
      this.#warn(error);
      return state === 'returned' ? result : proceed(...args);
    }
  }

  #warn(error: unknown): void {
    const { option, package: name, versions } = this.integration;
    const warning =
      `nestjs-predestroy could not attach to ${describePackage(name)} (${messageOf(error)}), so ` +
      `its work may be cut off at shutdown. It supports ${versions}. Upgrade one of the two, ` +
      `or drain it with ShutdownService.addSource() and set integrations: { ${option}: false }.`;
    this.onBuilt(() => this.host.log.warnOnce(warning));
  }
}
