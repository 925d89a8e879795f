// Validators for the options that users pass. Most also accept text, such as an environment variable's, and
// convert it.
import ms from 'ms';
import { isObject } from './shape.js';
import { oneLine, show } from './text.js';

/**
 * Text such as `'25s'` or `'500ms'`, or a number of milliseconds. A small time limit needs its unit, because
 * it could be meant as seconds. That applies to numbers up to 120, and for `ShutdownModule`'s `timeout` to
 * numbers below 1,000.
 */
export type Duration = number | string;

/** Validates one option. Returns the value to use, or throws an error that has the option's `name`. */
export type Check<T> = (value: unknown, name: string) => T;

/** The check of an option that has options inside. */
export interface GroupCheck<T = unknown> extends Check<T> {
  readonly fields: Readonly<Record<string, Check<unknown>>>;
  /** Whether the option may also be `true` or `false`. */
  readonly isSwitchable?: boolean;
}

type Checked<C> = { [K in keyof C]?: C[K] extends Check<infer T> ? T : never };

/** The longest delay of a Node timer. With a longer delay the timer fires at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Throws the error for an invalid value. */
export function refuse(name: string, expected: string, value: unknown): never {
  throw new TypeError(`${name} must be ${expected}, but got ${show(value)}.`);
}

export function check<T>(expected: string, accepts: (value: unknown) => boolean): Check<T> {
  return (value, name) => (accepts(value) ? (value as T) : refuse(name, expected, value));
}

/** A duration that is usually below a second, so that text with no unit can only mean milliseconds. */
export const shortDuration: Check<number> = (value, name) => {
  const text = typeof value === 'string' ? value.trim() : '';
  const millis = text === '' ? value : ms(text as ms.StringValue);
  return typeof millis === 'number' && millis >= 0 && millis <= MAX_TIMER_MS
    ? millis
    : refuse(name, "a duration from 0 to 24 days, in milliseconds or like '25s'", value);
};

/**
 * Makes a duration check reject a value from above 0 to `max` that has no unit. `timeout: 30` almost surely
 * means seconds, and as milliseconds it would cut all work short.
 */
function withUnitUpTo(max: number, inner: Check<number>): Check<number> {
  return (value, name) => {
    const millis = inner(value, name);
    if (!(Number(value) > 0 && millis <= max)) return millis;
    throw new TypeError(
      `${name} is ${show(value)}, which could be seconds or milliseconds. Write '${millis}s' or '${millis}ms'.`,
    );
  };
}

/**
 * The duration of one step, which is seldom over two minutes and may well be a few hundred milliseconds. So
 * only numbers up to 120 need a unit.
 */
export const duration = withUnitUpTo(120, shortDuration);

export const positiveDuration: Check<number> = (value, name) =>
  duration(value, name) || refuse(name, 'a duration above 0', value);

/**
 * The duration of a whole shutdown or start-up, which may be many minutes and is never below a second. So
 * numbers up to 999 need a unit.
 */
export const longDuration = withUnitUpTo(999, positiveDuration);

/**
 * A whole number, or its digits as text, as from an environment variable. If `max` is `Infinity`, then
 * `Infinity` itself is accepted.
 */
export function integer(min: number, max: number = Number.MAX_SAFE_INTEGER): Check<number> {
  const range = max < Number.MAX_SAFE_INTEGER ? `from ${min} to ${max}` : `of ${min} or more`;
  return (value, name) => {
    const given = typeof value === 'string' && /^\s*\d+\s*$/.test(value) ? Number(value) : value;
    return typeof given === 'number' && Math.floor(given) === given && given >= min && given <= max
      ? given
      : refuse(name, `a whole number ${range}`, value);
  };
}

export const finiteNumber: Check<number> = (value, name) => {
  const given = typeof value === 'string' && value.trim() !== '' ? Number(value) : value;
  return Number.isFinite(given) ? (given as number) : refuse(name, 'a finite number', value);
};

/**
 * Converts the texts `'true'` and `'false'`, in any case, to booleans. Any other value is returned as it is.
 */
export function fromBooleanText(value: unknown): unknown {
  const word = typeof value === 'string' && value.trim().toLowerCase();
  return word === 'true' || word === 'false' ? word === 'true' : value;
}

export const boolean: Check<boolean> = (value, name) => {
  const given = fromBooleanText(value);
  return typeof given === 'boolean' ? given : refuse(name, 'true or false', value);
};

export const text = check<string>('a non-empty string', (v) => typeof v === 'string' && v !== '');
export const object = check<object>('an object', (value) => Object(value) === value);

export function callback<F>(): Check<F> {
  return check('a function', (value) => typeof value === 'function');
}

/** Checks that the argument of a module's `…Async()` method says where the module's options come from. */
export function requireFactory(options: unknown, method: string): void {
  const { useFactory, useClass, useExisting } = Object(options);
  if (typeof useFactory === 'function' || (!useFactory && (useClass || useExisting))) return;
  const expected = '{ useFactory: () => options }, or have useClass or useExisting';
  refuse(`The argument of ${method}`, expected, options);
}

export function oneOf<const T>(allowed: readonly T[]): Check<T> {
  return check(`one of ${allowed.map(show).join(', ')}`, (value) => allowed.includes(value as T));
}

/** An array, or text with commas. */
export function listOf<T>(item: Check<T>): Check<T[]> {
  return (value, name) => {
    const list =
      typeof value === 'string' ? value.split(',').flatMap((part) => part.trim() || []) : value;
    return Array.isArray(list)
      ? list.map((entry, index) => item(entry, `${name}[${index}]`))
      : refuse(name, 'an array, or text with commas', value);
  };
}

/** Whether an option counts as not given. Blank text does, since an empty environment variable is not set. */
export const isUnset = (value: unknown): boolean =>
  value === undefined || (typeof value === 'string' && value.trim() === '');

/** An option that is itself an object of options. */
export function group<C extends Record<string, Check<unknown>>, R extends keyof C = never>(
  checks: C,
  required: readonly R[] = [],
): GroupCheck<NoInfer<Checked<C> & Required<Pick<Checked<C>, R>>>> {
  const checkAll: Check<Checked<C> & Required<Pick<Checked<C>, R>>> = (value, name) => {
    const prefix = name.endsWith(':') ? `${name} ` : `${name}.`;
    if (typeof value !== 'object' || value === null || Array.isArray(value)) {
      refuse(name.endsWith(':') ? `${name} the options` : name, 'an object', value);
    }
    const given = value as Record<string, unknown>;
    for (const key of Object.keys(given)) {
      if (Object.hasOwn(checks, key)) continue;
      throw new TypeError(
        `${prefix}${oneLine(key)} is not an option (got ${show(given[key])}). ` +
          `The options are ${Object.keys(checks).join(', ')}.`,
      );
    }
    const checked: Record<string, unknown> = {};
    for (const key in checks) {
      if (isUnset(given[key]) && !required.includes(key as keyof C as R)) continue;
      checked[key] = checks[key]!(given[key], prefix + key);
    }
    return checked as Checked<C> & Required<Pick<Checked<C>, R>>;
  };
  return Object.assign(checkAll, { fields: checks });
}

/** A group that can also be switched on or off as a whole. */
export function switchable<T>(inner: GroupCheck<T>): GroupCheck<T | boolean> {
  const checkEither: Check<T | boolean> = (value, name) =>
    isObject(value) ? inner(value, name) : boolean(value, name);
  return Object.assign(checkEither, { fields: inner.fields, isSwitchable: true });
}

/**
 * Checks the options that were passed to `owner`, a name for error messages. An option that is `undefined` or
 * empty is left out of the result.
 */
export function checkOptions<C extends Record<string, Check<unknown>>, R extends keyof C = never>(
  owner: string,
  options: unknown,
  checks: C,
  required: readonly R[] = [],
): NoInfer<Checked<C> & Required<Pick<Checked<C>, R>>> {
  return group<C, R>(checks, required)(options === undefined ? {} : options, `${owner}:`);
}
