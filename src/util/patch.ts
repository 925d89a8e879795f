// The one place that replaces methods of other code. docs/internals.md lists every use. Use `patch()`, unless
// the method is called for every request: `replaceMethod()` and `mapResult()` cost less per call.
import { raiseStackTraceLimit, restoreStackTraceLimit } from './stack-trace-limit.js';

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
 * The patches of one method: one layer for each owner. The layer of the last owner in `owners` is called
 * first.
 */
interface MethodLayers {
  readonly target: object;
  readonly layers: WeakMap<object, Layer>;
  owners: WeakRef<object>[];
}

/** A layer adds three frames to the call stack, and an integration's guard around the layer adds three more. */
const FRAMES_PER_LAYER = 6;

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
  if (!patched.layers.has(owner)) {
    patched.owners = [...patched.owners.filter((other) => other.deref()), new WeakRef(owner)];
  }
  patched.layers.set(owner, around as Layer);
};

function install(target: object, key: PropertyKey): MethodLayers {
  const patched: MethodLayers = { target, layers: new WeakMap(), owners: [] };
  const current = lookUp(target, key);
  const callLayer = (
    owners: MethodLayers['owners'],
    index: number,
    self: unknown,
    args: unknown[],
  ): unknown => {
    if (index < 0) return Reflect.apply(current(), self, args);
    const proceed: Method = function (...given) {
      return callLayer(owners, index - 1, this ?? self, given);
    };
    const layer = patched.layers.get(owners[index]!.deref()!);
    return layer ? layer(proceed, args, self) : proceed(...args);
  };
  // The wrapper is a Proxy that reads the method's properties live, so a patched mock still shows its calls.
  const wrapper = new Proxy(current(), {
    get: (_, property) => Reflect.get(current(), property),
    apply(_, self, args) {
      const outerFrames = raiseStackTraceLimit(2 + FRAMES_PER_LAYER * patched.owners.length);
      try {
        return callLayer(patched.owners, patched.owners.length - 1, self, args);
      } finally {
        restoreStackTraceLimit(outerFrames);
      }
    },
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
      const outerFrames = raiseStackTraceLimit(1);
      try {
        return map(this as T, current().apply(this, args));
      } finally {
        restoreStackTraceLimit(outerFrames);
      }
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
