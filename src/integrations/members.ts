type Kind<Value> = Value extends (...args: never[]) => unknown
  ? 'function'
  : Value extends string
    ? 'string'
    : Value extends number
      ? 'number'
      : Value extends boolean
        ? 'boolean'
        : Value extends readonly unknown[]
          ? 'array'
          : Members<Value>;

/**
 * All that an integration relies on in an object of its package. It can use only what the type `T`
 * declares, and the compiler asks for each member of `T` here that is not optional.
 *
 * `'later'` is for what a server has only once it listens. Pass that to `kit.require()` then.
 */
export type Members<T> = {
  readonly [Key in keyof T as undefined extends T[Key] ? never : Key]: Kind<T[Key]> | 'later';
};

/** Throws, naming the first of `members` that `target` lacks. */
export function requireMembers(target: unknown, members: object, path = ''): void {
  for (const [key, kind] of Object.entries(members)) {
    const value: unknown = Object(target)[key];
    const actual = Array.isArray(value) ? 'array' : typeof value;
    if (typeof kind === 'object') requireMembers(value, kind, `${path}${key}.`);
    else if (kind !== 'later' && kind !== actual) {
      throw new TypeError(`it has no ${path}${key}${kind === 'function' ? '()' : ''}`);
    }
  }
}
