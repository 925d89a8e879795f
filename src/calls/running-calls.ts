// Wraps the `async` methods of providers, so that a shutdown knows which calls are running. countable.ts
// decides which methods are wrapped.
import { types } from 'node:util';
import { followedListeners, noteCaller } from '../tracking/callers.js';
import { runAs } from '../tracking/origin.js';
import { replaceMethod, type Method } from '../util/patch.js';
import { chainOf, classNameOf, isObject } from '../util/shape.js';
import { isCompiledAsync } from './compiled-async.js';
import { countableAt } from './countable.js';
import { escapesConstructor } from './escaping-fields.js';
import { UndeclaredCalls } from './undeclared-calls.js';

/** The provider to which the calls of an instance are attributed. */
export interface CallOwner {
  /** The counter of the provider's application. */
  readonly calls: RunningCalls;
  readonly className: string;
  readonly prototype: object;
  /** The object that identifies the provider in the application's dependency graph. */
  readonly provider: object;
}

// Several applications can share a class. So a method is wrapped only once, and the wrapper finds its
// application by looking up `this` in `owners`.
const owners = new WeakMap<object, CallOwner>();
/** The providers whose constructors may be running. Their new instances may not be in `owners` yet. */
const underConstruction: CallOwner[] = [];

/** Counts the running calls of the `async` methods of one application's providers. */
export class RunningCalls extends UndeclaredCalls {
  readonly owners = new Map<object, CallOwner>();
  /** The prototypes whose methods have been wrapped. */
  readonly #wrappedPrototypes = new WeakSet<object>();
  /** For each prototype, the provider of the first instance that `moduleRef.create()` has built. */
  readonly #firstProviders = new WeakMap<object, object>();

  /** Counts the calls of the instance that `construct` builds, from its constructor's first line on. */
  whileConstructing<T>(provider: object, prototype: object, construct: () => T): T {
    const done = beginConstruction(this.#ownerFor(provider, prototype));
    try {
      return construct();
    } finally {
      done();
    }
  }

  /**
   * Like `whileConstructing()`, for `moduleRef.create()`, which calls the constructor at some time before
   * `creation` settles.
   */
  whileCreating(provider: object, prototype: object, creation: Promise<object>): void {
    // Nest makes a new provider for each instance. The first provider of a class is used for all its
    // instances, so that providers do not pile up in `this.owners`.
    if (!this.#firstProviders.has(prototype)) this.#firstProviders.set(prototype, provider);
    const first = this.#firstProviders.get(prototype)!;
    const done = beginConstruction(this.#ownerFor(first, prototype));
    creation
      .then((instance) => this.addInstance(first, prototype, instance, true))
      .then(done, done);
  }

  /**
   * Counts the calls of an instance whose construction has finished.
   *
   * @param isNew Whether only its constructor has seen the instance. Only then can its `async` arrow fields
   * be replaced.
   */
  addInstance(provider: object, prototype: object, instance: object, isNew: boolean): void {
    const known = owners.get(instance);
    const owner = known?.calls === this ? known : this.#ownerFor(provider, prototype);
    owners.set(instance, owner);
    for (const key of isNew ? Object.keys(instance) : []) {
      const field = countableAt(instance, key);
      if (!field || this.isIgnored(`${owner.className}.${key}`)) continue;
      if (escapesConstructor(prototype, instance, key)) continue;
      replaceMethod(instance, key, () => RunningCalls.#wrap(field, key, owner));
    }
  }

  /** Returns the provider's `CallOwner`. When it creates one, it also wraps the methods of the class. */
  #ownerFor(provider: object, prototype: object): CallOwner {
    let owner = this.owners.get(provider);
    if (owner?.prototype === prototype) return owner;
    const className = classNameOf(prototype) ?? 'Object';
    owner = { calls: this, className, prototype, provider };
    this.owners.set(provider, owner);
    // Methods are wrapped on the prototypes, before the constructor runs, because the constructor may bind or
    // call a method.
    for (const level of chainOf(prototype)) {
      if (this.#wrappedPrototypes.has(level)) continue;
      this.#wrappedPrototypes.add(level);
      for (const key of Reflect.ownKeys(level)) {
        const method = countableAt(level, key);
        const name = String(key);
        if (!method) continue;
        // Another class that inherits an ignored method may still need it wrapped.
        if (this.isIgnored(`${className}.${name}`)) this.#wrappedPrototypes.delete(level);
        else replaceMethod(level, key, () => RunningCalls.#wrap(method, name));
      }
    }
    return owner;
  }

  /**
   * Returns a wrapper that counts the calls of `method`. The wrapper is not an `async` function, because that
   * would add a frame to every stack trace.
   *
   * @param fixedOwner Given for an arrow field, whose wrapper may be called with any `this`.
   */
  static #wrap(method: Method, name: string, fixedOwner?: CallOwner): Method {
    const isAsync = types.isAsyncFunction(method);
    const isCompiled = !isAsync && isCompiledAsync(method) === true;
    /** The slower way to count a call, which shows what the call goes on to cause. */
    const inScope = (owner: CallOwner, self: unknown, ...args: unknown[]): unknown => {
      const { calls } = owner;
      const start = (): unknown => method.apply(self, args);
      if (!isAsync) return calls.watchCall(name, start, owner, isCompiled);
      const call = calls.enter(name, owner);
      return calls.leaveAfter(
        call,
        noteCaller(calls, call, () => runAs(call.entry, start)),
      );
    };
    // The wrapper is written as a method, so that it has the right name from the start, and no `prototype`.
    // `__proto__: null` makes V8 keep the object around it as a dictionary. Otherwise the names of thousands of
    // methods would fill V8's table of the shapes that follow `{}`, and slow down the application's own objects.
    return {
      __proto__: null as never,
      [name](this: unknown, ...args: unknown[]): unknown {
        const owner = fixedOwner ?? ownerOf(this);
        if (!owner) return method.apply(this, args);
        const { calls } = owner;
        if (calls.isFollowed || followedListeners.size > 0) return inScope(owner, this, ...args);
        // An `async` call is counted before it runs, so that it is older than the calls that it makes. Any
        // other method is counted afterwards, if it has returned a promise.
        if (isAsync) return calls.leaveAfter(calls.enter(name, owner), method.apply(this, args));
        const result = method.apply(this, args);
        return calls.watch(name, result, owner, isCompiled && types.isPromise(result));
      },
    }[name]!;
  }
}

/** Lists `owner` as under construction, until the returned function is called. */
function beginConstruction(owner: CallOwner): () => void {
  underConstruction.push(owner);
  return () => void underConstruction.splice(underConstruction.lastIndexOf(owner), 1);
}

/**
 * Returns the owner of an instance, or of an instance that it inherits from, as after
 * `Object.create(service)`. An unknown instance of a class that is under construction is recorded as that
 * provider's. This is how `this` in a constructor becomes known at its first call.
 */
export function ownerOf(instance: unknown): CallOwner | undefined {
  const known = owners.get(instance as object);
  if (known || !isObject(instance)) return known;
  const levels = chainOf(instance);
  const built = underConstruction.findLast(({ prototype }) => prototype === levels[1]);
  if (built) owners.set(instance, built);
  return built ?? levels.map((level) => owners.get(level)).find(Boolean);
}
