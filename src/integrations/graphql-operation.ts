// Tells a GraphQL subscription from a query or a mutation, without depending on the `graphql` package.

/**
 * The text comes from clients, so matching must take linear time. These patterns also match a string that is
 * never closed, so that no part of the text is scanned twice.
 */
const BLOCK_STRING = /"""[^]*?(?:(?<!\\)"""|$)/;
const STRING = /"[^]*?(?:(?<!\\)(?:\\\\)*"|$)/;
const COMMENT = /#[^\r\n]*/;
const NAME_OR_BRACKET = /@?\w+|[{}()]/;
const TOKEN = new RegExp(
  [BLOCK_STRING, STRING, COMMENT, NAME_OR_BRACKET].map(({ source }) => source).join('|'),
  'g',
);

/** Whether the operation that a request selects from its document is a subscription, which never completes. */
export function isSubscription(document: unknown, operationName: unknown): boolean {
  for (const [keyword, name] of headsOf(String(document))) {
    const isChosen = keyword !== 'fragment' && (!operationName || name === operationName);
    if (isChosen) return keyword === 'subscription';
  }
  return false;
}

/** For each definition, the names before its selection set, such as `['query', 'Users']`. */
function* headsOf(document: string): Generator<string[]> {
  let head: string[] = [];
  let depth = 0;
  for (const [token] of document.matchAll(TOKEN)) {
    if (token === '{' && depth === 0) {
      yield head;
      head = [];
    }
    if (token === '{' || token === '(') depth++;
    else if (token === '}' || token === ')') depth--;
    else if (depth === 0 && /^\w/.test(token)) head.push(token);
  }
}
