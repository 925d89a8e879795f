// The one place that replaces methods of other code. docs/internals.md lists every use. Use `patch()`, unless
// the method is called for every request: `replaceMethod()` and `mapResult()` cost less per call.

export type Method = (this: unknown, ...args: unknown[]) => unknown;

type AnyFunction = (...args: never[]) => unknown;
type MethodKey<T> = {
  [K in keyof T]-?: NonNullable<T[K]> extends AnyFunction ? K : never;
}[keyof T];
type Around<T, F> = F extends (...args: infer Args) => infer Result
  ? (proceed: (...args: Args) => Result, args: Args, self: T) => Result
  : never;
/** One patch of a method: the `around` function that was passed to `patch()`. */
export type Layer = (proceed: Method, args: unknown[], self: unknown) => unknown;

export type Patch = <T extends object, K extends MethodKey<T>>(
  target: T,
  key: K,
  around: Around<T, NonNullable<T[K]>>,
  owner?: object,
) => void;

/**
 * The patches of one method: one layer for each owner. The layer of the last owner is called first.
 *
 * This is a class because the code of a class is always strict. A bundler may drop strict mode from the rest,
 * and a plain call of `proceed` would then have `globalThis` as its `this`.
 */
class MethodLayers {
  readonly #layers = new WeakMap<object, Layer>();
  #owners: WeakRef<object>[] = [];

  constructor(
    readonly target: object,
    readonly unpatched: () => Method,
  ) {}

  set(owner: object, layer: Layer): void {
    if (!this.#layers.has(owner)) {
      this.#owners = [...this.#owners.filter((other) => other.deref()), new WeakRef(owner)];
    }
    this.#layers.set(owner, layer);
  }

  call(self: unknown, args: unknown[], owners = this.#owners, index = owners.length - 1): unknown {
    if (index < 0) return Reflect.apply(this.unpatched(), self, args);
    const callNext = this.call.bind(this);
    const proceed: Method = function (...given) {
      return callNext(this ?? self, given, owners, index - 1);
    };
    const layer = this.#layers.get(owners[index]!.deref()!);
    return layer ? layer(proceed, args, self) : proceed(...args);
  }
}

/** Has an entry for each wrapper that `patch()` has installed. */
const layersByWrapper = new WeakMap<object, MethodLayers>();
const originals = new WeakMap<object, object>();

/**
 * Routes the calls of a method through `around`. Its argument `proceed` calls the method as it was before
 * this patch, with the same `this` unless `proceed` is called with another.
 *
 * A method is wrapped once, however often it is patched. Each `owner` has one layer in that wrapper. The
 * owner's next patch replaces the layer, and the layer is dropped when the owner is garbage-collected. So an
 * object that two applications share serves both, and keeps neither in memory.
 */
export const patch: Patch = (target, key, around, owner = target) => {
  const known = layersByWrapper.get(Object.getOwnPropertyDescriptor(target, key)?.value);
  const patched = known?.target === target ? known : install(target, key);
  patched.set(owner, around as Layer);
};

function install(target: object, key: PropertyKey): MethodLayers {
  const current = lookUp(target, key);
  const patched = new MethodLayers(target, current);
  // The wrapper is a Proxy that reads the method's properties live, so a patched mock still shows its calls.
  const wrapper = new Proxy(current(), {
    get: (_, property) => Reflect.get(current(), property),
    apply: (_, self, args) => patched.call(self, args),
  });
  copyMetadata(current(), wrapper);
  define(target, key, wrapper);
  layersByWrapper.set(wrapper, patched);
  return patched;
}

/**
 * Replaces a method with the wrapper that `wrap` returns. The wrapper gets the original method from
 * `current()`. Unlike `patch()`, this adds no layers and none of their stack frames to a call, but the caller
 * must make sure not to replace a method twice.
 */
export function replaceMethod(
  target: object,
  key: PropertyKey,
  wrap: (current: () => Method) => Method,
): void {
  const current = lookUp(target, key);
  const wrapper = imitate(current(), wrap(current));
  originals.set(wrapper, current());
  define(target, key, wrapper);
}

/** Wraps a method so that its result passes through `map`. The caller must not wrap a method twice. */
export function mapResult<T extends object>(
  target: T,
  key: keyof T,
  map: (self: T, result: unknown) => unknown,
): void {
  replaceMethod(target, key, (current) => {
    return function (...args) {
      return map(this as T, current().apply(this, args));
    };
  });
}

/** The function that `method` wraps, if `method` has come from `replaceMethod()`. */
export function originalOf(method: object): object | undefined {
  return originals.get(method);
}

/** Gives `wrapper` the name, length, own properties and Reflect metadata of `original`. */
export function imitate<F extends object>(original: object, wrapper: F): F {
  // Many packages recognise an `async` function by `constructor.name` or by `Symbol.toStringTag`.
  Object.setPrototypeOf(wrapper, Object.getPrototypeOf(original));
  for (const key of Reflect.ownKeys(original)) {
    if (key === 'prototype' || key === 'arguments' || key === 'caller') continue;
    // Redefining a function's name or length is slow, and thousands of functions are wrapped at start-up.
    const isSame =
      (key === 'name' || key === 'length') &&
      (wrapper as Method)[key] === (original as Method)[key];
    if (!isSame)
      Object.defineProperty(wrapper, key, Object.getOwnPropertyDescriptor(original, key)!);
  }
  copyMetadata(original, wrapper);
  return wrapper;
}

/**
 * Returns a function that gives the unpatched method. An inherited method is looked up at each call, so that
 * a spy that is put on the prototype later is used.
 */
function lookUp(target: object, key: PropertyKey): () => Method {
  const method: unknown = Reflect.get(target, key);
  if (typeof method !== 'function') throw new TypeError(`it has no ${String(key)}()`);
  const prototype = Object.getPrototypeOf(target);
  return Object.hasOwn(target, key) ? () => method as Method : () => prototype[key];
}

function define(target: object, key: PropertyKey, value: Method): void {
  // An existing data property keeps its attributes. A property that replaces a getter must be writable.
  const isField = 'value' in (Object.getOwnPropertyDescriptor(target, key) ?? {});
  const attributes = isField ? {} : { writable: true, configurable: true };
  Object.defineProperty(target, key, { value, ...attributes });
}

function copyMetadata(original: object, wrapper: object): void {
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
}
