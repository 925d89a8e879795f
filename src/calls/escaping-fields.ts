// Decides whether an `async` arrow field can safely be replaced with a wrapper, by reading the source text of
// its class. That text may come from any compiler and minifier, so no rule here goes by the name of a helper.
import { types } from 'node:util';
import { chainOf, peek } from '../util/shape.js';
import { sourceOf, withoutClosedParts } from './source-text.js';

/** How compilers define a field for a target that has no class fields: `helper(this, 'name', value)`. */
const DEFINITION = /\(([\w$]+),\s*["']([\w$]+)["'](\)|,\s*void 0\)|,)/g;
/** Each of these matches a use of `this` as a value that does not leak it. */
const HARMLESS_THIS = [
  /(?<=this\.[\w$]+)\.bind\(this\b/,
  // The helper that defines a field, once a minifier has copied it in.
  /in this\?[\w$.]+\(this,.*?\}\):this|\(this,"symbol"!=/,
  // esbuild keeps the name of a class in this way.
  /\bstatic\s*\{\s*[\w$]+\(this/,
  // The start of a compiled `async` function.
  /\(this,\s*(void 0|null|arguments|\(?function)|\)\.call\(this\)/,
  // The result of an ES5 constructor.
  /(return|,) ?this;?\s*\}$/,
];
const ANY_HARMLESS_THIS = new RegExp(HARMLESS_THIS.map(({ source }) => source).join('|'), 'gm');
/**
 * Matches a use of `this` that may expose any field, as in `this[name]`, `register(this)` or
 * `const { onPaid } = this`. It does not match the word "this" in a sentence.
 */
const WHOLE_THIS = /\bthis\b(?!\s*\??\.[\w$#]|\s+\w)/;
/**
 * Each `this.name`. The second group is set if the member is called, or is assigned a function that is written
 * in that place. `readConstructors()` says what `§` and `¶` stand for.
 */
const MEMBER =
  /\b(?:this|super)\s*\??\.([\w$]+)(\s*\(|\s*=[\s(]*(?:[\w$]+=.*?)?(?:[§¶]|async\b|function\b))?/g;
/** Matches code that is waiting for a value, such as `bus.on('paid', `. */
const TAKES_VALUE = /(?<!\bif ?)\([^{]*$|=\s*$/;
/** Each variable in which a compiled constructor keeps the instance: it is assigned `this`, or is returned. */
const ALIAS = /[\w$]+(?=\s*=\s*_?this\b(?![.[]))|(?<=(return|,) ?)[\w$]+(?=;?\s*\}$)/gm;
const VARIABLE = /(?<![\w$.])[\w$]+/g;
/** A variable whose member is used. Inside a function, a minifier may have given an alias's name to another. */
const RECEIVER = /(?<![\w$.])[\w$]+(?=\.)/g;

const answers = new WeakMap<object, Map<string, boolean>>();

/**
 * Whether other code may have seen the field `key` before the constructor has returned, as after
 * `bus.on('paid', this.onPaid)`. A field can be wrapped only after the constructor has run, and
 * `bus.off('paid', this.onPaid)` would then fail to find the listener. So the answer is yes, unless the
 * constructor's source only defines and calls the field.
 */
export function escapesConstructor(prototype: object, instance: object, key: string): boolean {
  if (!answers.has(prototype)) answers.set(prototype, new Map());
  const known = answers.get(prototype)!;
  if (!known.has(key)) known.set(key, escapes(prototype, instance, key));
  return known.get(key)!;
}

function escapes(prototype: object, instance: object, key: string): boolean {
  const field = peek(instance, key);
  const { code, functions } = readConstructors(prototype, instance, key);
  const [before = '', after = ''] = code.split(/¶(.*)/s);
  // A function that was written elsewhere, and has a name of its own there, is known to other code.
  if (!after && ![key, ''].includes(peek(field, 'name') as string)) return true;

  // Before it defines the fields, a constructor that was compiled for an old target checks `this`, passes it to
  // the base class, and copies it to variables. None of that can expose a field that does not exist yet.
  const isCompiled = after && !types.isAsyncFunction(field);
  const aliases: string[] = (isCompiled && code.match(ALIAS)) || [];
  const rename = (word: string): string => (aliases.includes(word) ? 'this' : word);
  const start = isCompiled ? before.replace(/\bthis\b(?!\.[\w$]+\s*=[\s(]*$)/g, 'self') : before;

  // The set grows by the methods and fields that its parts mention.
  const parts = new Set([`${start}¶${after.replace(VARIABLE, rename)}`]);
  for (const part of parts) {
    if (WHOLE_THIS.test(part.replace(ANY_HARMLESS_THIS, ''))) return true;
    for (const { 1: name, 2: use, index } of part.matchAll(MEMBER)) {
      const isDefinition = use?.includes('=');
      if (!isDefinition) parts.add(functions.get(name!)?.replace(RECEIVER, rename) ?? '');
      if (name !== key) continue;
      if (!use || (isDefinition && TAKES_VALUE.test(withoutClosedParts(part.slice(0, index)))))
        return true;
    }
  }
  return false;
}

/**
 * The constructors and field initialisers of a class and its base classes, in the order in which they run. A
 * helper's definition of a field is rewritten as an assignment. The source of each method and function field
 * is moved to `functions`, and leaves a `§` in its place, or a `¶` for the field `key`.
 */
function readConstructors(
  prototype: object,
  instance: object,
  key: string,
): { code: string; functions: Map<string, string> } {
  const functions = new Map<string, string>();
  const levels = chainOf(prototype).reverse();
  let code = levels.map((level) => sourceOf(peek(level, 'constructor'))).join('\n');
  for (const holder of [...levels, instance]) {
    for (const name of Object.getOwnPropertyNames(holder)) {
      const source = name === 'constructor' ? '' : sourceOf(peek(holder, name));
      if (!source || (holder === instance && !code.includes(source))) continue;
      functions.set(name, (functions.get(name) ?? '') + source);
      code = code.replace(source, holder === instance && name === key ? '¶' : '§');
    }
  }
  code = code.replace(DEFINITION, (all, self, name, end) => {
    if (!Object.hasOwn(instance, name) || (name === key && end === ')')) return all;
    return end === ',' ? `;${self}.${name}=(` : '';
  });
  return { code, functions };
}
