// Helpers for reading the source text of a function.
import { originalOf } from '../util/patch.js';

/** The source of a function, or of the function that it wraps. Any other value has none. */
export const sourceOf = (value: unknown): string =>
  typeof value === 'function' ? Function.prototype.toString.call(originalOf(value) ?? value) : '';

const STRING_OR_COMMENT = /\/\/.*|\/\*[^]*?\*\/|(["'`]).*?(?<!\\)\1/g;
const INNERMOST_BRACKETS = /[({[][^()[\]{}]*[)}\]]/g;

/** Removes strings, comments and closed brackets from `code`. Each bracket that is left is still open. */
export function withoutClosedParts(code: string): string {
  const rest = code.replace(STRING_OR_COMMENT, '').replace(INNERMOST_BRACKETS, '');
  return rest === code ? rest : withoutClosedParts(rest);
}
