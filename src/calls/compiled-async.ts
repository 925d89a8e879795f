// For a target below ES2017, every compiler turns the body of an `async` function into a coroutine, and returns
// what a helper makes of that: `return __awaiter(this, void 0, void 0, function* () { … })`. Bundlers and
// minifiers rename the helper or copy it into the function, so this file goes by the coroutine, and by no name.
import { sourceOf, withoutClosedParts } from './source-text.js';

/**
 * Where a coroutine begins. It is a generator, or for ES5 a state machine in which `[4, …]` is an `await` and
 * `[2, …]` a `return`. Babel and older releases of SWC keep an arrow's coroutine outside it, and only forward
 * the call, which is the third form.
 */
const COROUTINE =
  /\bfunction\s*\*|\(this,\s*\(?function\b(?=[^]*\[\s*[24]\b)|^function ?\([^)]*\)\s*\{\s*return [\w$]+\.apply\(this,\s*arguments\);?\s*\}$/;

const HELPER = String.raw`(?:[\w$.]+|\(0,\s*[\w$.]+\))`;
/** The returned call of a helper, up to its coroutine. For ES5, the state machine is one function further in. */
const HELPER_CALL = new RegExp(
  String.raw`(\breturn|=>)\s*${HELPER}\((?:(?:[\w$]+|void 0),\s*){0,3}\(?` +
    String.raw`(?:function\s*\([^()]*\)\s*\{[^{}]*\breturn ?${HELPER})?$`,
);

/**
 * Whether `method` was compiled from an `async` function, so that each call returns a new promise. The answer
 * is `undefined` for a coroutine in an unknown shape, as after a minifier has copied the helper in.
 */
export function isCompiledAsync(method: object): boolean | undefined {
  const source = sourceOf(method);
  const start = /^class[\s{]/.test(source) ? -1 : source.search(COROUTINE);
  if (start < 0) return false;
  const call = HELPER_CALL.exec(source.slice(0, start));
  if (!call) return undefined;
  // A call inside further brackets is the body of a nested function, and says nothing about `method`.
  const depth = withoutClosedParts(source.slice(0, call.index)).split(/[({[]/).length - 1;
  return depth === (call[1] === 'return' ? 1 : 0);
}
