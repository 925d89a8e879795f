/**
 * For a target below ES2017, TypeScript compiles the body of an `async` function to
 * `return __awaiter(this, void 0, void 0, function* () { … })`. A bundler may rename the helper, so this
 * pattern recognises the call by its arguments.
 */
const AWAITER =
  /(\breturn|=>)\s*(?:[\w$.]+|\(0,\s*[\w$.]+\))\((?:[\w$]+|void 0),\s*(?:void 0|arguments),\s*(?:void 0|Promise),\s*\(?function\b/;

/** Whether TypeScript has compiled `method` from an `async` function, so that each call returns a new promise. */
export function isCompiledAsync(method: object): boolean {
  const source = Function.prototype.toString.call(method);
  const match = AWAITER.exec(source);
  if (!match) return false;
  // A match inside further brackets is the body of a nested function, and says nothing about `method`.
  const before = source.slice(0, match.index);
  const depth = before.split(/[({[]/).length - before.split(/[)}\]]/).length;
  return depth === (match[1] === 'return' ? 1 : 0);
}
