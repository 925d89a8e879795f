import { originalOf } from '../util/patch.js';
import { chainOf, peek } from '../util/shape.js';

/** How compilers define a field for a target that has none, how esbuild keeps a class's name, and `this.method.bind(this)`. */
const HARMLESS_THIS =
  /(define_?property|publicField|__name)[._)]*\(this,|(?<=this\.[\w$]+)\.bind\(this\b/gi;
/** As in `this[name]`, `register(this)` or `const { onPaid } = this`, and not in a sentence. */
const WHOLE_THIS = /\bthis\b(?!\s*\??\.[\w$#]|\s+\w)/;

/** What TypeScript makes of `async (…) =>` for a target below ES2017. */
const COMPILED_ARROW = /\([^()]*\)\s*=>\s*[\w$.]*__awaiter\(this,/g;

const constructorSources = new WeakMap<object, string>();

/**
 * Whether the constructor may have handed this field to someone, as in `bus.on('paid', this.onPaid)`.
 * A field can be wrapped only afterwards, and then `bus.off('paid', this.onPaid)` would fail. So the
 * answer is yes, unless the constructor's source does nothing but define and call the field.
 */
export function escapesConstructor(prototype: object, key: string): boolean {
  if (!constructorSources.has(prototype)) {
    const whole = sourceOfConstruction(prototype).replace(COMPILED_ARROW, 'async (');
    constructorSources.set(prototype, whole.replace(HARMLESS_THIS, ''));
  }
  const source = constructorSources.get(prototype)!;
  const uses = source.matchAll(/([(,=]\s*)?\bthis\s*\??\.([\w$]+)(\s*\(|\s*=\s*async\b)?/g);
  return (
    WHOLE_THIS.test(source) ||
    [...uses].some(([, asValue, name, next = '']) => {
      const isDefinition = next.includes('=') && !asValue;
      return name === key && !isDefinition && !next.includes('(');
    })
  );
}

/** The source of the constructors and fields of a class, and of the methods that those name. */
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
