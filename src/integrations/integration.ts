import type { UndeclaredCalls } from '../calls/undeclared-entry.js';
import type { Log } from '../core/log.js';
import { Phase } from '../core/phase.js';
import type { Registry } from '../core/registry.js';
import type { Run } from '../core/run.js';
import type { Settings } from '../core/settings.js';
import type { Source } from '../core/source.js';
import type { Step } from '../core/step.js';
import type { Providers } from '../nest-compat/providers.js';
import { describePackage } from '../nest-compat/self-check.js';
import { InFlight } from '../tracking/in-flight.js';
import { patch, type Layer, type Method, type Patch } from '../util/patch.js';
import { hasMethods } from '../util/shape.js';
import { messageOf } from '../util/text.js';

/** How one package is drained. To add one, write its file and name it in `list.ts`. */
export interface Integration<Option extends string = string> {
  /** Its key in the `integrations` option. */
  readonly option: Option;
  readonly package: string;
  /** Other packages that set the timers of its work. `check` leaves those out, like its own. */
  readonly timersIn?: readonly string[];
  /** The range that works, as docs/integrations.md states it. The tests run on both of its ends. */
  readonly versions: string;
  /** Called once for each application, before any provider is built. */
  setUp(kit: Kit): void;
}

export const defineIntegration = <const Option extends string>(
  integration: Integration<Option>,
): Integration<Option> => integration;

/**
 * @param name A provider's token, the path to a field, or else the class's name.
 * @param holder The provider that it is, or that has it in a field.
 */
type Attach<T> = (instance: T, name: string, holder: object | undefined) => void;

type SourceOptions = Omit<Source, 'phase' | 'work'> & { phase?: Phase; work?: InFlight };

/**
 * How an object of the package is told from others: a few rare methods, or a test that calls no
 * getter. It should hold for every version, so that one which does not work gets its warning.
 */
export type Shape = readonly string[] | ((instance: object) => boolean);

export interface Recogniser {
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
  /** For work that may never end, and so comes under the rule for undeclared work. */
  readonly undeclared: UndeclaredCalls;
  readonly currentRun: () => Run;
}

/** What an integration works with. An error in its own code becomes a warning. */
export class Kit {
  readonly recognisers: Recogniser[] = [];
  hasAttached = false;
  /** Held back until the options are known, which may switch the integration off. */
  #deferred?: (() => void)[] = [];
  /** Takes back what the running `attempt()` has attached. Outside one, it is kept only until the options are known. */
  #undo?: (() => void)[] = [];

  /** @param offer Shows the integrations an object that a patch has come across. */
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
   * Calls `attach` for each provider, application, transport server and `@Client()` that has this shape, which
   * unlike a class's name survives a bundler. If `attach` throws, the log gets a warning instead.
   *
   * The first integration that recognises an object gets it, with all that it holds. That is so even
   * if it is switched off, or another would drain the connections inside.
   */
  onInstance<T>(shape: Shape, attach: Attach<T>, inFields = false): void {
    const matches = (instance: object): boolean => {
      try {
        // Each provider is shown to every integration, and `in` is the quickest way to rule one out.
        if (typeof shape === 'function') return shape(instance);
        return shape[0]! in instance && hasMethods(instance, shape);
      } catch {
        // It only resembles an object of the package, as a mock does.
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
   * The same, and also for what providers hold in their fields. Those are searched when a provider is
   * built, during its init hooks, when the application is ready, for a plan and at the trigger. So work
   * may already be running.
   */
  onHeld<T>(shape: Shape, attach: Attach<T>): void {
    this.onInstance(shape, attach, true);
  }

  /** Calls back once all providers are built and all options are known, if the integration is on. */
  onBuilt(action: () => void): void {
    if (this.#deferred) this.#deferred.push(action);
    else action();
  }

  /** Adds a source, by default one that stops at the trigger. Count its work in `source.work`. */
  addSource(options: SourceOptions): Source<InFlight> {
    const { phase = Phase.Announce, work = new InFlight() } = options;
    // It is not copied, since its `name` may be a getter, for queues that are known only later.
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

  /** `patch()` for this application. It throws if the method is missing. */
  readonly patch: Patch = (target, key, around) => {
    let isUndone = false;
    const guarded: Layer = (proceed, args, self) =>
      this.isOn && !isUndone
        ? this.#runLayer(around as Layer, proceed, args, self)
        : proceed(...args);
    patch(target, key, guarded as typeof around, this);
    this.#undo?.push(() => (isUndone = true));
  };

  /** Attaches whole, or not at all: an error takes back its sources, steps and patches, and becomes a warning. */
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

  /** Asynchronous options arrive when some providers are already attached. */
  applyOptions(): void {
    const actions = this.isOn ? this.#deferred : this.#undo;
    this.#deferred = this.#undo = undefined;
    actions?.forEach((action) => action());
  }

  /** If the layer itself fails, the caller gets what the package's own method gives, which runs once. */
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
      return layer(noted, args, self);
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
