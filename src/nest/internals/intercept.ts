type Method = (...args: never[]) => unknown;
type MethodKey<T> = { [K in keyof T]-?: T[K] extends Method ? K : never }[keyof T];
type ArgsOf<F> = F extends (...args: infer Args) => unknown ? Args : never;
type ResultOf<F> = F extends (...args: never[]) => infer Result ? Result : never;

/** Routes calls of a method through `around`, whose `proceed` calls what was there before. */
export function intercept<T extends object, K extends MethodKey<T>>(
  target: T,
  key: K,
  around: (proceed: T[K], args: ArgsOf<T[K]>, self: T) => ResultOf<T[K]>,
): void {
  const original = target[key] as Method;
  const value = function (this: T, ...args: unknown[]): unknown {
    return around(original.bind(this) as T[K], args as ArgsOf<T[K]>, this);
  };
  Object.defineProperty(target, key, { value, writable: true, configurable: true });
}
