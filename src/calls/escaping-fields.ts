// Decides whether an `async` arrow field can safely be replaced with a wrapper, by reading the source text of
// its class.
import { originalOf } from '../util/patch.js';
import { chainOf, peek } from '../util/shape.js';

/**
 * Matches the uses of `this` as a value that do not leak it: the helpers with which compilers define a field
 * for a target that has no class fields, esbuild's helper that keeps a class's name, and
 * `this.method.bind(this)`.
 */
const HARMLESS_THIS =
  /(define_?property|publicField|__name)[._)]*\(this,|(?<=this\.[\w$]+)\.bind\(this\b/gi;
/**
 * Matches a use of `this` that may expose any field, as in `this[name]`, `register(this)` or
 * `const { onPaid } = this`. It does not match the word "this" in a sentence.
 */
const WHOLE_THIS = /\bthis\b(?!\s*\??\.[\w$#]|\s+\w)/;

/** What TypeScript makes of `async (…) =>` for a target below ES2017. */
const COMPILED_ARROW = /\([^()]*\)\s*=>\s*[\w$.]*__awaiter\(this,/g;

const constructorSources = new WeakMap<object, string>();

/**
 * Whether the constructor may have passed the field `key` to other code, as in `bus.on('paid', this.onPaid)`.
 * A field can be wrapped only after the constructor has run, and `bus.off('paid', this.onPaid)` would then
 * fail to find the listener. So the answer is yes, unless the constructor's source only defines and calls the
 * field.
 */
export function escapesConstructor(prototype: object, key: string): boolean {
  if (!constructorSources.has(prototype)) {
    const whole = sourceOfConstruction(prototype).replace(COMPILED_ARROW, 'async (');
    constructorSources.set(prototype, whole.replace(HARMLESS_THIS, ''));
  }
  const source = constructorSources.get(prototype)!;
  // Each `this.name`. The first group shows that it is used as a value, and the last that it is called, or is
  // assigned an `async` function.
  const uses = source.matchAll(/([(,=]\s*)?\bthis\s*\??\.([\w$]+)(\s*\(|\s*=\s*async\b)?/g);
  return (
    WHOLE_THIS.test(source) ||
    [...uses].some(([, asValue, name, next = '']) => {
      const isDefinition = next.includes('=') && !asValue;
      return name === key && !isDefinition && !next.includes('(');
    })
  );
}

/**
 * The source of all code that may run during construction: the constructors and field initialisers of the
 * class and its base classes, and the methods that those mention, directly or through other methods.
 */
function sourceOfConstruction(prototype: object): string {
  const methods = new Map<string, string>();
  let source = '';
  for (const level of chainOf(prototype)) {
    let rest = sourceOf(peek(level, 'constructor'));
    for (const key of Object.getOwnPropertyNames(level)) {
      const method = key === 'constructor' ? '' : sourceOf(peek(level, key));
      methods.set(key, (methods.get(key) ?? '') + method);
      rest = rest.replace(method, '');
    }
    source += rest;
  }
  const parts = new Set([source]);
  for (const part of parts) {
    for (const [, named] of part.matchAll(/\b(?:this|super)\s*\??\.([\w$]+)/g))
      parts.add(methods.get(named!) ?? '');
  }
  return [...parts].join('\n');
}

function sourceOf(value: unknown): string {
  return typeof value === 'function'
    ? Function.prototype.toString.call(originalOf(value) ?? value)
    : '';
}
