// The one place that replaces methods of other code. docs/patches.md lists every use. Use `patch()`,
// unless the method is called for every request.
import { raiseStackTraceLimit, restoreStackTraceLimit } from './stack-trace-limit.js';

export type Method = (this: unknown, ...args: unknown[]) => unknown;

type AnyFunction = (...args: never[]) => unknown;
type MethodKey<T> = {
  [K in keyof T]-?: NonNullable<T[K]> extends AnyFunction ? K : never;
}[keyof T];
type Around<T, F> = F extends (...args: infer Args) => infer Result
  ? (proceed: (...args: Args) => Result, args: Args, self: T) => Result
  : never;
export type Layer = (proceed: Method, args: unknown[], self: unknown) => unknown;

export type Patch = <T extends object, K extends MethodKey<T>>(
  target: T,
  key: K,
  around: Around<T, NonNullable<T[K]>>,
  owner?: object,
) => void;

/** What is installed on one method: a layer for each owner, the latest outermost. */
interface Stack {
  readonly target: object;
  readonly layers: WeakMap<object, Layer>;
  owners: WeakRef<object>[];
}

/** A layer puts three frames on the stack, and an integration's guard around it as many again. */
const FRAMES_PER_LAYER = 6;

const stacks = new WeakMap<object, Stack>();
const originals = new WeakMap<object, object>();

/**
 * Routes the calls of a method through `around`, whose `proceed` calls what was there before, with
 * the same `this` unless it is given another.
 *
 * A method is wrapped once, however often it is patched. Each `owner` has one layer in that
 * wrapper, which its next patch replaces and which goes when the owner is collected. So an object
 * that two applications share serves both, and keeps neither in memory.
 */
export const patch: Patch = (target, key, around, owner = target) => {
  const known = stacks.get(Object.getOwnPropertyDescriptor(target, key)?.value);
  const stack = known?.target === target ? known : install(target, key);
  if (!stack.layers.has(owner)) {
    stack.owners = [...stack.owners.filter((other) => other.deref()), new WeakRef(owner)];
  }
  stack.layers.set(owner, around as Layer);
};

function install(target: object, key: PropertyKey): Stack {
  const stack: Stack = { target, layers: new WeakMap(), owners: [] };
  const current = lookUp(target, key);
  const callLayer = (
    owners: Stack['owners'],
    index: number,
    self: unknown,
    args: unknown[],
  ): unknown => {
    if (index < 0) return Reflect.apply(current(), self, args);
    const proceed: Method = function (...given) {
      return callLayer(owners, index - 1, this ?? self, given);
    };
    const layer = stack.layers.get(owners[index]!.deref()!);
    return layer ? layer(proceed, args, self) : proceed(...args);
  };
  // Through a Proxy the properties stay live, so a mock is still a mock that records its calls.
  const wrapper = new Proxy(current(), {
    get: (_, property) => Reflect.get(current(), property),
    apply(_, self, args) {
      const outerFrames = raiseStackTraceLimit(2 + FRAMES_PER_LAYER * stack.owners.length);
      try {
        return callLayer(stack.owners, stack.owners.length - 1, self, args);
      } finally {
        restoreStackTraceLimit(outerFrames);
      }
    },
  });
  copyMetadata(current(), wrapper);
  define(target, key, wrapper);
  stacks.set(wrapper, stack);
  return stack;
}

/**
 * Puts the caller's own wrapper in a method's place, which the caller must not do twice. `current`
 * gives the method to call. It spares each call the layers of `patch()`, and their stack frames.
 */
export function replaceMethod(
  target: object,
  key: PropertyKey,
  wrap: (current: () => Method) => Method,
): void {
  const current = lookUp(target, key);
  define(target, key, wrapperOf(current(), wrap(current)));
}

/** Replaces a method with one that passes its result through `map`. The caller must not do that twice. */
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

/** Makes `wrapper` look like `original`, and notes that it stands for that. */
export function wrapperOf(original: Method, wrapper: Method): Method {
  originals.set(wrapper, original);
  return imitate(original, wrapper);
}

/** The function for which `method` stands, if it is a wrapper of ours. */
export function originalOf(method: object): object | undefined {
  return originals.get(method);
}

/** Gives `wrapper` the name, length, own properties and Reflect metadata of `original`. */
export function imitate<F extends object>(original: object, wrapper: F): F {
  // Many packages know an `async` function by `constructor.name` or by `Symbol.toStringTag`.
  Object.setPrototypeOf(wrapper, Object.getPrototypeOf(original));
  for (const key of Reflect.ownKeys(original)) {
    if (key === 'prototype' || key === 'arguments' || key === 'caller') continue;
    // To redefine a function's name or length is slow, and thousands are wrapped at start-up.
    const isSame =
      (key === 'name' || key === 'length') &&
      (wrapper as Method)[key] === (original as Method)[key];
    if (!isSame)
      Object.defineProperty(wrapper, key, Object.getOwnPropertyDescriptor(original, key)!);
  }
  copyMetadata(original, wrapper);
  return wrapper;
}

/** An inherited method is looked up at each call, so that a later spy on the prototype is used. */
function lookUp(target: object, key: PropertyKey): () => Method {
  const method: unknown = Reflect.get(target, key);
  if (typeof method !== 'function') throw new TypeError(`it has no ${String(key)}()`);
  const prototype = Object.getPrototypeOf(target);
  return Object.hasOwn(target, key) ? () => method as Method : () => prototype[key];
}

function define(target: object, key: PropertyKey, value: Method): void {
  // A plain field keeps its attributes. One that takes the place of a getter must stay writable.
  const isField = 'value' in (Object.getOwnPropertyDescriptor(target, key) ?? {});
  const attributes = isField ? {} : { writable: true, configurable: true };
  Object.defineProperty(target, key, { value, ...attributes });
}

function copyMetadata(original: object, wrapper: object): void {
  for (const key of Reflect.getOwnMetadataKeys(original)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  }
}
