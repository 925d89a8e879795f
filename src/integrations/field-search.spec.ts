import { expect, test } from '@jest/globals';
import { searchFields } from './field-search.js';

function pathsOfConsumersIn(root) {
  const paths = [];
  searchFields(
    root,
    new Map(),
    (found, path) => !Object.hasOwn(found, 'isConsumer') || !paths.push(path),
  );
  return paths;
}

const consumer = () => ({ isConsumer: true });

test('it looks into arrays, Maps, Sets, records and helpers, and through cycles', () => {
  const root = {
    direct: consumer(),
    list: [consumer()],
    set: new Set([consumer()]),
    helper: { byName: new Map([['a', { instance: consumer() }]]) },
  };
  root.helper.parent = root;
  expect(pathsOfConsumersIn(root)).toEqual([
    '.direct',
    '.list.0',
    '.set.0',
    '.helper.byName.0.instance',
  ]);
});

test('it calls no getter, iterator or trap', () => {
  const called = () => {
    throw new Error('It was called.');
  };
  const root = {
    get lazy() {
      return called();
    },
    list: Object.defineProperty([consumer()], 1, { get: called }),
    map: Object.assign(new Map([[1, consumer()]]), { values: called, [Symbol.iterator]: called }),
    proxy: new Proxy({}, { ownKeys: called, get: called, getOwnPropertyDescriptor: called }),
  };
  expect(pathsOfConsumersIn(root)).toEqual(['.list.0', '.map.0']);
});

test('it is bounded, and a large cache does not hide what is beside it', () => {
  const cache = new Map(Array.from({ length: 100_000 }, (_, key) => [key, { rows: [{}] }]));
  const root = { cache, workers: { mail: consumer() } };
  const seen = new Map();
  searchFields(root, seen, () => true);
  expect(seen.size).toBeLessThanOrEqual(20_000);
  expect(pathsOfConsumersIn(root)).toEqual(['.workers.mail']);
});

const records = (count, record) => Array.from({ length: count }, (_, id) => [id, record(id)]);
const row = (id) => ({ id, a: 1, b: 2, c: 3, d: 4, e: 5, tags: [{}, {}] });

test.each([
  ['a Map of small records', () => ({ cache: new Map(records(1500, row)) })],
  ['twenty such Maps', () => Object.fromEntries(records(20, () => new Map(records(2000, row))))],
  ['a record of records', () => ({ byId: Object.fromEntries(records(1500, row)) })],
  ['an array of arrays', () => ({ vectors: records(2000, () => Array(2000).fill(0)) })],
  ['a tree', () => ({ tree: records(40, () => records(40, () => records(40, row))) })],
])('%s hides no consumer in another field, before or after it', (_, data) => {
  const helper = () => ({ inner: { deeper: { mail: consumer() } } });
  const root = { first: helper(), ...data(), last: helper() };
  const seen = new Map();
  searchFields(root, seen, () => true);
  expect(seen.size).toBeLessThanOrEqual(50_000);
  expect(pathsOfConsumersIn(root)).toEqual(['.first.inner.deeper.mail', '.last.inner.deeper.mail']);
});

test('what one root has reached at its last level is searched again from a nearer one', () => {
  const shared = { mail: consumer() };
  const [searched, found] = [new Map(), []];
  const visit = (object, path) => !object.isConsumer || !found.push(path);
  for (const root of [{ a: { b: { c: { shared } } } }, { shared }, { shared }]) {
    searchFields(root, searched, visit);
  }
  expect(found).toEqual(['.shared.mail']);
});

test.each([
  [2000, ['.table.last']],
  [2001, []],
])('in a record of %i keys it finds %j, each time', (size, expected) => {
  const table = Object.fromEntries(Array.from({ length: size - 1 }, (_, n) => [`key ${n}`, n]));
  const root = { table: Object.assign(table, { last: consumer() }) };
  expect([pathsOfConsumersIn(root), pathsOfConsumersIn(root)]).toEqual([expected, expected]);
});
