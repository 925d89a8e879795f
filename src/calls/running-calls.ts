import { types } from 'node:util';
import { followedListeners, noteCaller } from '../tracking/callers.js';
import { isExempt } from '../tracking/origin.js';
import { wrapperOf, type Method } from '../util/patch.js';
import { chainOf, classNameOf, isObject } from '../util/shape.js';
import { raiseStackTraceLimit, restoreStackTraceLimit } from '../util/stack-trace-limit.js';
import { isCompiledAsync } from './compiled-async.js';
import { countableAt } from './countable.js';
import { escapesConstructor } from './escaping-fields.js';
import { UndeclaredCalls } from './undeclared-entry.js';

/** A provider, as the owner of the calls of its instances. */
export interface Owner {
  readonly calls: RunningCalls;
  readonly className: string;
  readonly prototype: object;
  /** What stands for it in the application's graph. */
  readonly provider: object;
}

// Applications share their classes, so a method is wrapped once, and finds its application by `this`.
const owners = new WeakMap<object, Owner>();
const underConstruction: Owner[] = [];

/** Counts the running calls of the `async` methods of one application's providers. */
export class RunningCalls extends UndeclaredCalls {
  readonly owners = new Map<object, Owner>();
  readonly #prepared = new WeakSet<object>();
  readonly #created = new WeakMap<object, object>();

  /** Counts the calls of what `construct` builds, from its constructor's first line on. */
  whileConstructing<T>(provider: object, prototype: object, construct: () => T): T {
    const done = beginConstruction(this.#ownerFor(provider, prototype));
    try {
      return construct();
    } finally {
      done();
    }
  }

  /** The same for `moduleRef.create()`, which constructs at some time before `creation` settles. */
  whileCreating(provider: object, prototype: object, creation: Promise<object>): void {
    // Nest makes a new provider for each instance. The first stands for all, so that none piles up.
    if (!this.#created.has(prototype)) this.#created.set(prototype, provider);
    const first = this.#created.get(prototype)!;
    const done = beginConstruction(this.#ownerFor(first, prototype));
    creation
      .then((instance) => this.addInstance(first, prototype, instance, true))
      .then(done, done);
  }

  /**
   * Counts the calls of a finished instance.
   *
   * @param isNew Whether only its constructor has seen it, so that its `async` arrow fields can be replaced.
   */
  addInstance(provider: object, prototype: object, instance: object, isNew: boolean): void {
    const known = owners.get(instance);
    const owner = known?.calls === this ? known : this.#ownerFor(provider, prototype);
    owners.set(instance, owner);
    for (const key of isNew ? Object.keys(instance) : []) {
      const field = countableAt(instance, key, true);
      if (!field) continue;
      if (this.isIgnored(`${owner.className}.${key}`) || escapesConstructor(prototype, key))
        continue;
      Reflect.set(instance, key, wrapperOf(field, RunningCalls.#counted(field, key, owner)));
    }
  }

  #ownerFor(provider: object, prototype: object): Owner {
    let owner = this.owners.get(provider);
    if (owner?.prototype === prototype) return owner;
    const className = classNameOf(prototype) ?? 'Object';
    owner = { calls: this, className, prototype, provider };
    this.owners.set(provider, owner);
    // On the prototypes and before the constructor runs, which may bind or call a method.
    for (const level of chainOf(prototype)) {
      if (this.#prepared.has(level)) break;
      this.#prepared.add(level);
      for (const key of Reflect.ownKeys(level)) {
        const method = countableAt(level, key);
        const name = String(key);
        if (!method || this.isIgnored(`${className}.${name}`)) continue;
        (level as Record<PropertyKey, Method>)[key] = wrapperOf(
          method,
          RunningCalls.#counted(method, name),
        );
      }
    }
    return owner;
  }

  /** The wrapper of a method. It is no `async` function, which would add a frame to every stack trace. */
  static #counted(method: Method, name: string, fixedOwner?: Owner): Method {
    const isAsync = types.isAsyncFunction(method);
    const isCompiled = !isAsync && isCompiledAsync(method);
    // Written as a method, so that it has this name from the start, and no `prototype`.
    return {
      [name](this: unknown, ...args: unknown[]): unknown {
        const owner = isExempt() ? undefined : (fixedOwner ?? ownerOf(this));
        // It is entered before it runs, so that it counts as older than the calls that it makes.
        const call = isAsync ? owner?.calls.enter(name, owner) : undefined;
        const outerFrames = raiseStackTraceLimit(1);
        try {
          const result =
            call && followedListeners.size > 0
              ? noteCaller(owner!.calls, call, method.bind(this, ...args))
              : method.apply(this, args);
          if (!owner) return result;
          return call
            ? owner.calls.leaveAfter(call, result)
            : owner.calls.watch(name, result, owner, isCompiled && types.isPromise(result));
        } finally {
          restoreStackTraceLimit(outerFrames);
        }
      },
    }[name]!;
  }
}

function beginConstruction(owner: Owner): () => void {
  underConstruction.push(owner);
  return () => void underConstruction.splice(underConstruction.lastIndexOf(owner), 1);
}

/**
 * The owner of an instance, or of one that it inherits from, as after `Object.create(service)`.
 * `this` in a constructor is noted as its first call is made.
 */
export function ownerOf(instance: unknown): Owner | undefined {
  const known = owners.get(instance as object);
  if (known || !isObject(instance)) return known;
  const levels = chainOf(instance);
  const built = underConstruction.findLast(({ prototype }) => prototype === levels[1]);
  if (built) owners.set(instance, built);
  return built ?? levels.map((level) => owners.get(level)).find(Boolean);
}
