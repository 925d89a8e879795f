// Helpers that inspect objects of other code. They call no getter and no `get` trap of a Proxy, since those
// may throw, have side effects, or claim to have every method.

export const isObject = (value: unknown): value is object =>
  (typeof value === 'object' && value !== null) || typeof value === 'function';

/** A Proxy can make a prototype chain endless. */
const MAX_DEPTH = 100;

/** An object and its prototypes, up to but not including `Object.prototype`. */
export function chainOf(object: object | null): object[] {
  const chain: object[] = [];
  let level = object;
  while (level && level !== Object.prototype && chain.length < MAX_DEPTH) {
    chain.push(level);
    level = Object.getPrototypeOf(level);
  }
  return chain;
}

/** The value of a data property, own or inherited from anything but `Object.prototype`. */
export function peek(target: unknown, key: PropertyKey): unknown {
  for (let level = target, depth = 0; isObject(level) && depth < MAX_DEPTH; depth++) {
    if (Object.hasOwn(level, key)) return Object.getOwnPropertyDescriptor(level, key)?.value;
    level = Object.getPrototypeOf(level);
    if (level === Object.prototype) break;
  }
  return undefined;
}

/** The prototype in which a class defines the method that `instance` inherits. */
export function definerOf<T extends object>(instance: T, method: keyof T): T {
  return chainOf(instance).findLast((level) => Object.hasOwn(level, method)) as T;
}

export function hasMethods(target: unknown, methods: readonly string[]): boolean {
  return methods.every((name) => typeof peek(target, name) === 'function');
}

/** The name of an instance's class, for messages. A plain object has none. */
export function classNameOf(instance: unknown): string | undefined {
  const name = peek(peek(instance, 'constructor'), 'name');
  return typeof name === 'string' && !['', 'Object', 'Function'].includes(name) ? name : undefined;
}

/**
 * A stand-in for `target` in which a few properties differ, to hand to a package. Unlike `patch()`, this
 * leaves `target` unchanged.
 */
export function viewOf<T extends object>(target: T, overrides: Partial<T>): T {
  return Object.create(target, Object.getOwnPropertyDescriptors(overrides));
}
