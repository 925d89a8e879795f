// Parses a file of manifests into plain values, or throws `CannotRun` with the reason why that is not possible.
import { createReadStream } from 'node:fs';
import { isNode, Lexer, parseAllDocuments, visit, type Document } from 'yaml';
import { messageOf } from '../../util/text.js';
import { CannotRun } from '../cannot-run.js';

const MAX_BYTES = 10 * 2 ** 20;
/** The parser needs up to 1 KB for each token (a key, value, space or mark). This many fit a heap of 512 MB. */
const MAX_TOKENS = 500_000;
/**
 * How often one anchor may be repeated, also through other aliases. The limit stops a file whose aliases
 * expand exponentially.
 */
const MAX_ALIASES = 10_000;

export const RENDER_FIRST =
  'Render it first, as in: helm template ./chart | nestjs-predestroy check --manifest - -- <command>';

/**
 * The documents of the file at `path`, or of standard input for `-`.
 *
 * @param source What messages call the file.
 */
export async function readYaml(path: string, source: string): Promise<unknown[]> {
  const text = await readText(path).catch((error: unknown) => {
    throw new CannotRun(`${source} cannot be read: ${messageOf(error)}.`);
  });
  // With `stringKeys`, a bare `{{ value }}` is an error and not a mapping inside a mapping.
  // `prettyErrors` would take minutes for a long line of errors.
  const options = { merge: true, uniqueKeys: false, stringKeys: true, prettyErrors: false };
  return parseAllDocuments(text, options).map((document) => {
    const [error] = document.errors;
    // Looks for a template that was not rendered. A rendered manifest may still hold templates of other
    // programs, as in a ConfigMap of alerts, so in valid YAML only a Helm value in `image` or `name` counts.
    // In invalid YAML any `{{` counts, except OpenShift's `${{NAME}}`, which is valid and so never causes an
    // error.
    const template = error
      ? /(?<!\$)\{\{/
      : /^[ \t]*(- )?(image|name): *["']\{\{-? *\.(Values|Release|Chart)\b/m;
    if (template.test(text.slice(document.range[0], document.range[2]))) {
      throw new CannotRun(`${source} is a template that has not been rendered. ${RENDER_FIRST}`);
    }
    try {
      if (error)
        throw new Error(
          `${error.message}, at line ${text.slice(0, error.pos[0]).split('\n').length}`,
        );
      return valueOf(document);
    } catch (cause) {
      throw new CannotRun(`${source} is not valid YAML: ${messageOf(cause)}.`);
    }
  });
}

async function readText(path: string): Promise<string> {
  const tooLarge = (limit: string): Error =>
    new Error(`it is larger than ${limit}; give only the workload`);
  const chunks: Buffer[] = [];
  let [bytes, tokens] = [0, 0];
  for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
    if ((bytes += chunk.length) > MAX_BYTES) throw tooLarge('10 MB');
    chunks.push(chunk);
  }
  const text = new TextDecoder().decode(Buffer.concat(chunks));
  if (text.includes('\0')) throw new Error('it is not UTF-8 text. Save it as UTF-8');
  for (const _ of new Lexer().lex(text))
    if (++tokens > MAX_TOKENS) throw tooLarge('500,000 YAML tokens');
  return text;
}

function valueOf(document: Document): unknown {
  visit(document, {
    Alias(_, { source }, ancestors) {
      if (!ancestors.some((node) => isNode(node) && node.anchor === source)) return;
      throw new Error(`the anchor &${source} is circular, since it holds an alias of itself`);
    },
  });
  const value = document.toJS({ maxAliasCount: MAX_ALIASES });
  if (value?.kind !== 'Template' || !Array.isArray(value.parameters)) return value;

  // An OpenShift Template is read with the default values of its parameters.
  const fill = (placeholder: string, name: string): string =>
    value.parameters.find((one?: { name?: unknown }) => one?.name === name)?.value ?? placeholder;
  const reviver = (_key: unknown, one: unknown): unknown =>
    typeof one === 'string' ? one.replace(/\$\{\{?(\w+)\}\}?/g, fill) : one;
  return document.toJS({ maxAliasCount: MAX_ALIASES, reviver });
}
