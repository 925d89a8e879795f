import { refuse } from './option-checks.js';
import { peek } from './shape.js';

export type MethodName = string | symbol;

const NONE = new Map<never, never>();

/** Settings that a decorator attaches to instance methods. Subclasses inherit them. */
export class MethodMarks<T> {
  readonly #decorator: string;
  readonly #key: symbol;

  constructor(decorator: string) {
    this.#decorator = decorator;
    this.#key = Symbol.for(`nestjs-predestroy.${decorator}`);
  }

  /**
   * Creates the decorator. `settingsFor` returns the settings to attach. Its argument names the decorator and
   * the method for an error message, as in `@PreDestroy() on Cache.flush`.
   */
  decorator(settingsFor: (place: string) => T): MethodDecorator {
    return (target, method, descriptor) => {
      const className = (typeof target === 'function' ? target : target.constructor).name;
      const place = `${this.#decorator} on ${method === undefined ? className : `${className}.${String(method)}`}`;
      if (typeof target === 'function' || typeof descriptor?.value !== 'function') {
        refuse(
          `${place}: what it decorates`,
          'an instance method',
          kindOfTarget(target, method, descriptor),
        );
      }
      const marks = new Map([...this.on(target), [method, settingsFor(place)]]);
      Object.defineProperty(target, this.#key, { value: marks, configurable: true });
    };
  }

  /**
   * The marked methods of this prototype and of its base classes. A subclass's mark overrides an inherited
   * one.
   */
  on(prototype: object | null): ReadonlyMap<MethodName, T> {
    return (peek(prototype, this.#key) as Map<MethodName, T> | undefined) ?? NONE;
  }
}

function kindOfTarget(target: object, method: unknown, descriptor: unknown): string {
  if (typeof descriptor === 'number') return 'a parameter';
  if (method === undefined) return 'a class';
  if (typeof target === 'function') return 'a static member';
  return descriptor ? 'an accessor' : 'a property';
}
