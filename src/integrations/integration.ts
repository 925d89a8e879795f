import { Phase } from '../engine/phase.js';
import type { Readiness } from '../features/health/readiness.js';
import type { Log } from '../lifecycle/log.js';
import type { Registry } from '../lifecycle/registry.js';
import type { Run } from '../lifecycle/run.js';
import type { Settings } from '../lifecycle/settings.js';
import type { ServingApplication } from '../nest-compat/application.js';
import { describePackage } from '../nest-compat/self-check.js';
import { InFlight } from '../tracking/in-flight.js';
import type { Source, Trigger } from '../tracking/source.js';
import { patch, type Layer, type Method, type Patch } from '../util/patch.js';
import { hasMethods, missingMethod } from '../util/shape.js';
import { messageOf } from '../util/text.js';

/** How one package is drained. To add one, write its file and name it in `list.ts`. */
export interface Integration<Option extends string = string> {
  /** Its key in the `integrations` option. */
  readonly option: Option;
  readonly package: string;
  /** The versions of the package that the tests run on. */
  readonly versions: string;
  /** Called once for each application, before any provider is built. */
  setUp(kit: Kit): void;
}

export const defineIntegration = <const Option extends string>(
  integration: Integration<Option>,
): Integration<Option> => integration;

/** The name is a provider's token, the path to a field, or else the class's name. */
type Attach<T> = (instance: T, name: string) => void;

/** The methods that an object must have, or a test that calls no getter. */
export type Shape = readonly string[] | ((instance: object) => boolean);

export interface Recogniser {
  readonly inFields: boolean;
  matches(instance: object): boolean;
  attach(instance: object, name: string): void;
}

/** What an integration may know of the run. */
export interface RunView extends Pick<Run, 'state' | 'stopping' | 'signals'> {
  readonly shutdown?: Trigger & { readonly wasListening: boolean };
}

export interface KitHost {
  readonly log: Log;
  readonly settings: Settings;
  readonly registry: Registry;
  readonly readiness: Readiness;
  readonly currentRun: () => RunView;
}

/** What an integration works with. An error in its own code becomes a warning. */
export class Kit {
  readonly log: Log;
  readonly settings: Settings;
  readonly registry: Registry;
  readonly readiness: Readiness;
  readonly currentRun: () => RunView;
  /** Shows the integrations an object that a patch has come across. */
  readonly offer: (instance: object) => void;
  readonly recognisers: Recogniser[] = [];
  readonly applicationListeners: ((app: ServingApplication) => void)[] = [];
  readonly #integration: Integration;
  readonly #sources = new Set<Source>();
  /** Held back until the options are known, which may switch the integration off. */
  #deferred?: (() => void)[] = [];

  constructor(host: KitHost, integration: Integration, offer: Kit['offer']) {
    this.log = host.log;
    this.settings = host.settings;
    this.registry = host.registry;
    this.readiness = host.readiness;
    this.currentRun = host.currentRun;
    this.offer = offer;
    this.#integration = integration;
  }

  /** Whether the shutdown has been triggered. */
  get isStopping(): boolean {
    return this.currentRun().stopping.aborted;
  }

  get isOn(): boolean {
    return this.settings.given.integrations?.[this.#integration.option] !== false;
  }

  /**
   * Calls `attach` for each provider, transport server and `@Client()` that has this shape, which
   * unlike a class's name survives a bundler. The first integration that recognises an object gets it.
   */
  onInstance<T>(shape: Shape, attach: Attach<T>, inFields = false): void {
    const test = typeof shape === 'function' ? shape : (one: object) => hasMethods(one, shape);
    const matches = (instance: object): boolean => {
      try {
        return this.isOn && test(instance);
      } catch {
        // It only resembles an object of the package, as a mock does.
        return false;
      }
    };
    this.recognisers.push({
      inFields,
      matches,
      attach: (instance, name) => this.attempt(() => attach(instance as T, name)),
    });
  }

  /**
   * The same, and also for what providers hold in their fields. Those are searched when a provider is
   * built, when the application is ready, for a plan and at the trigger, so work may already be running.
   */
  onHeld<T>(shape: Shape, attach: Attach<T>): void {
    this.onInstance(shape, attach, true);
  }

  /** Calls back while an HTTP application or a microservice is being constructed. */
  onApplication(listener: (app: ServingApplication) => void): void {
    this.applicationListeners.push(listener);
  }

  /** Calls back once all providers are built and all options are known, if the integration is on. */
  onBuilt(action: () => void): void {
    if (this.#deferred) this.#deferred.push(action);
    else action();
  }

  /** Adds a source, by default one that stops at the trigger. Count its work in `source.work`. */
  addSource(options: Omit<Source, 'phase' | 'work'> & { phase?: Phase }): Source<InFlight> {
    const phase = options.phase ?? Phase.Announce;
    // It is not copied, since its `name` may be a getter, for queues that are known only later.
    const source = Object.assign(options, { phase, work: new InFlight(), isDiscovered: true });
    if (this.#deferred) this.#sources.add(source);
    this.registry.addSource(source);
    return source;
  }

  /** `patch()` for this application. It throws if the method is missing. */
  readonly patch: Patch = (target, key, around) => {
    const guarded: Layer = (proceed, args, self) =>
      this.isOn ? this.#runLayer(around as Layer, proceed, args, self) : proceed(...args);
    patch(target, key, guarded as typeof around, this);
  };

  /** Throws unless `target` has these methods. */
  require(target: unknown, ...methods: string[]): void {
    const missing = missingMethod(target, methods);
    if (missing !== undefined) throw new TypeError(`it has no ${missing}()`);
  }

  /** For attaching from inside a patch, where an error would otherwise reach the package. */
  attempt(attach: () => void): void {
    try {
      if (this.isOn) attach();
    } catch (error) {
      this.#warn(error);
    }
  }

  /** Asynchronous options arrive when some providers are already attached. */
  applyOptions(): void {
    if (this.isOn) this.#deferred?.forEach((action) => action());
    else for (const source of this.#sources) this.registry.removeSource(source);
    this.#deferred = undefined;
    this.#sources.clear();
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
    const { option, package: name, versions } = this.#integration;
    const warning =
      `nestjs-predestroy could not attach to ${describePackage(name)} (${messageOf(error)}), so ` +
      `its work may be cut off at shutdown. It is tested on ${versions}. Upgrade nestjs-predestroy, ` +
      `or drain it with ShutdownService.addSource() and set integrations: { ${option}: false }.`;
    this.onBuilt(() => this.log.warnOnce(warning));
  }
}
