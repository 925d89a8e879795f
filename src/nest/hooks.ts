import { findConflicts } from '../engine/conflicts.js';
import { Phase } from '../engine/phase.js';
import { signalOf } from '../engine/reason.js';
import { END_OF_PHASE, Stage, type Step } from '../engine/step.js';
import { oneLine } from '../engine/text.js';
import { kindOf } from '../work/kind.js';
import { workerMarks } from './background-worker.decorator.js';
import type { Extension } from './extension.js';
import { DEFAULT_HOOK } from './hook-options.js';
import type { Provider, Providers } from './internals/providers.js';
import type { Log } from './log.js';
import { chainOf, type MethodName } from './method-marks.js';
import { preDestroyMarks } from './pre-destroy.decorator.js';

type Methods = Record<MethodName, (...args: unknown[]) => unknown>;

/** Nest's own hooks. Its servers are disposed of between the last two. */
const NATIVE_HOOKS: Record<string, Pick<Step, 'priority' | 'stage'>> = {
  onModuleDestroy: { priority: 0 },
  beforeApplicationShutdown: { priority: END_OF_PHASE, stage: Stage.AfterHooks },
  onApplicationShutdown: { priority: END_OF_PHASE, stage: Stage.Last },
};

export interface HooksHost {
  readonly providers: Providers;
  readonly log: Log;
  isInitialised(provider: Provider): boolean;
  /** The steps that were added one by one. */
  registered(): Step[];
}

/** `Class.method`, or the token in place of the class for a plain object. */
export function methodLabel({ instance, token }: Provider, method: MethodName): string {
  const className: unknown = Object.getPrototypeOf(instance)?.constructor?.name;
  const isPlain = !className || className === 'Object' || className === 'Function';
  return `${isPlain ? token : String(className)}.${String(method)}`;
}

/** Turns `@PreDestroy` methods and Nest's three shutdown hooks into steps. */
export class Hooks implements Extension {
  readonly #host: HooksHost;
  readonly #warned = new Set<string>();
  /** Only an explicit phase or priority can go against the injection order. */
  #hasExplicitOrder = false;

  constructor(host: HooksHost) {
    this.#host = host;
  }

  onProviders(providers: readonly Provider[]): void {
    for (const { instance } of providers) {
      preDestroyMarks.on(Object.getPrototypeOf(instance)).forEach((settings) => {
        this.#hasExplicitOrder ||= isExplicit(settings);
      });
    }
    for (const prototype of this.#host.providers.requestScoped) {
      for (const marks of [preDestroyMarks, workerMarks]) {
        for (const method of marks.on(prototype).keys()) {
          this.#warn(
            `${prototype.constructor.name}.${String(method)} will never be called: its class is ` +
              'request-scoped, or injects something that is. Move it to a provider of default scope.',
          );
        }
      }
    }
  }

  onReady(): void {
    const { providers } = this.#host;
    const registered = this.#host.registered();
    for (const { name, owner } of registered) {
      if (!owner || providers.nodeOf(owner)) continue;
      this.#warn(`The owner of ${name} is not a provider, so the hook runs as one with no owner.`);
    }
    if (!this.#hasExplicitOrder && !registered.some(isExplicit)) return;
    const steps = [...registered, ...providers.all.flatMap((provider) => this.stepsOf(provider))];
    for (const { dependency, dependent } of findConflicts(steps, providers)) {
      this.#warn(
        `${describe(dependency)} runs before ${describe(dependent)}, whose provider injects it ` +
          'and may find it closed. Their phases and priorities ask for that order.',
      );
    }
  }

  stepsOf(provider: Provider): Step[] {
    const owner = provider.instance as Methods;
    const prototype = Object.getPrototypeOf(owner);
    const common = { owner, excused: !this.#host.isInitialised(provider) };
    const steps = new Map<MethodName, Step>();

    for (const [method, settings] of preDestroyMarks.on(prototype)) {
      const name = methodLabel(provider, method);
      steps.set(method, {
        name,
        ...common,
        ...settings,
        run: (context) => owner[method]!(context),
      });
    }
    for (const [method, place] of Object.entries(NATIVE_HOOKS)) {
      if (steps.has(method) || !hasMethod(owner, method)) continue;
      steps.set(method, {
        name: methodLabel(provider, method),
        phase: Phase.Close,
        rank: this.#host.providers.rankOf(provider),
        ...common,
        ...place,
        run: ({ reason }) => (place.stage ? owner[method]!(signalOf(reason)) : owner[method]!()),
      });
    }
    if (kindOf(owner) === 'closable' && !steps.has('close')) {
      const name = `${provider.token}.close`;
      steps.set('close', {
        ...DEFAULT_HOOK,
        name,
        ...common,
        run: ({ signal }) => owner.close!(signal),
      });
    }
    if (steps.size < 2) return [...steps.values()];

    // A subclass goes before its base class, on whose resources it builds.
    const declared = new Set([...chainOf(prototype).flatMap(Reflect.ownKeys), ...steps.keys()]);
    return [...declared].flatMap((method) => steps.get(method) ?? []);
  }

  #warn(message: string): void {
    if (!this.#warned.has(message)) this.#host.log.warn(oneLine(message));
    this.#warned.add(message);
  }
}

function isExplicit({ phase, priority }: Pick<Step, 'phase' | 'priority'>): boolean {
  return phase === Phase.Final || (phase === Phase.Close && priority !== 0);
}

function describe({ name, phase, priority }: Step): string {
  return `${name} (${phase}${priority && priority !== END_OF_PHASE ? `, priority ${priority}` : ''})`;
}

/** A Proxy may throw for a property that it does not know. */
function hasMethod(owner: Methods, method: string): boolean {
  try {
    return typeof owner[method] === 'function';
  } catch {
    return false;
  }
}
