import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { getOperationAST, parse } from 'graphql';
import { isSubscription } from './graphql-operation.js';

test.each([
  ['mutation { upgrade { user { id } subscription { id } } }', undefined, false],
  ['{ user { id } subscription { id } }', undefined, false],
  ['query subscription { id }', undefined, false],
  ['subscription{ticks}', null, true],
  ['\uFEFF, subscription Ticks { ticks }', '', true],
  ['fragment subscription on T { id } subscription { ticks }', undefined, true],
  ['query A { a } subscription B { b }', 'A', false],
  ['query A { a } subscription B { b }', 'B', true],
  ['subscription A { a }', 'B', false],
  ['mutation { a(text: "never closed } subscription {', undefined, false],
  [undefined, undefined, false],
])('%j, with the name %j: %s', (document, name, expected) => {
  expect(isSubscription(document, name)).toBe(expected);
});

test("it agrees with GraphQL's parser", () => {
  const text = fc
    .array(fc.constantFrom('}', '{', ')', '#', ' subscription ', '"', '\\', '\n'))
    .map((parts) => parts.join(''));
  const value = fc.oneof(
    text.map((one) => JSON.stringify(one)),
    text.map((one) => `"""${one.replaceAll('"""', '\\"""')} """`),
    fc.constantFrom('{ subscription: 1 }', '[{ a: "" }]'),
  );
  const comment = text.map((one) => `#${one.replaceAll('\n', '')}\r`);
  const keyword = fc.constantFrom('query', 'mutation', 'subscription');
  const operation = fc.tuple(comment, keyword, value, value, comment);
  const property = fc.property(fc.array(operation, { minLength: 1 }), fc.nat(), (all, index) => {
    const document = all
      .map(
        ([before, kind, byDefault, argument, inside], at) =>
          `${before}${kind} O${at}($v: T = ${byDefault}) @live { a(b: ${argument}) { id }${inside} subscription { id } }`,
      )
      .join('fragment F on subscription { id }');
    const name = all.length > 1 ? `O${index % all.length}` : undefined;
    const { operation: expected } = getOperationAST(parse(document), name);
    expect(isSubscription(document, name)).toBe(expected === 'subscription');
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test.each(['\\"', '\\\\', '\\"""', '#', '{', '"""'])('megabytes of %s take linear time', (part) => {
  for (const start of ['"', '"""', '']) {
    expect(isSubscription(start + part.repeat(1_000_000), 'A')).toBe(false);
  }
});
