import { describe, expect, test } from '@jest/globals';
import { transformSync } from 'esbuild';
import ts from 'typescript';
import { start } from '../../test/support/app-rig.js';
import { isCompiledAsync } from './compiled-async.js';

const SOURCE = `
  class Base { async inherited(work) { return work(); } }
  export class Service extends Base {
    arrow = async (work) => { await work(); };
    async plain(work) { await work(); }
    async withDefaults(work, { retries } = { retries: [1] }, ...rest) { await work(retries, rest); }
    async withSuper(work) { await super.inherited(work); }

    returnsCallback() { return async function () { await this; }; }
    returnsArrow() { return async () => this; }
    sharesPromise() { return (this.shared ??= (async () => this)()); }
    mapsAll = (list) => Promise.all(list.map(async (item) => item));
  }`;
const ASYNC = ['arrow', 'plain', 'withDefaults', 'withSuper', 'inherited'];
const OTHERS = ['returnsCallback', 'returnsArrow', 'sharesPromise', 'mapsAll'];

function compile({ isMinified = false, ...options }, source = SOURCE) {
  const compilerOptions = { target: 'ES2016', module: 'CommonJS', ...options };
  const { outputText } = ts.transpileModule(source, { compilerOptions });
  const wrapped = `(exports, require) => { ${outputText} }`;
  const code = isMinified
    ? transformSync(`keep(${wrapped})`, { minify: true, target: 'es2016' }).code
    : `keep(${wrapped})`;
  const exports = {};
  new Function('keep', code)((run) => run(exports, () => tslib));
  return exports.Service;
}
const tslib = await import('tslib');

describe.each([{}, { importHelpers: true }, { isMinified: true }])(
  'compiled with %j',
  (options) => {
    test('only the async functions are known as such', () => {
      const service = new (compile(options))();
      expect([...ASYNC, ...OTHERS].filter((key) => isCompiledAsync(service[key]))).toEqual(ASYNC);
    });

    // A minifier renames the helper, which then looks like any function that is given `this`.
    test.each(options.isMinified ? ASYNC.slice(1) : ASYNC)(
      'a call of %s() is awaited',
      async (method) => {
        const Service = compile(options, SOURCE.replace(/mapsAll.*/, ''));
        const { app, close } = await start({ providers: [Service] });
        let hasEnded = false;
        const work = () =>
          new Promise((resolve) => setTimeout(() => resolve((hasEnded = true)), 200));
        void app.get(Service)[method](work);
        expect([(await close()).clean, hasEnded]).toEqual([true, true]);
      },
    );
  },
);

test('results and errors stay as they are, also of a method that only looks compiled', async () => {
  const Service = compile(
    {},
    `export class Service {
    async fails() { throw new Error('boom'); }
    async gives(value) { return value; }
    misleads() { this.bracket = '}'; return async function () {}; }
  }`,
  );
  const service = (await start({ providers: [Service] })).app.get(Service);
  await expect(service.fails()).rejects.toThrow('boom');
  expect([await service.gives(1), typeof service.misleads()]).toEqual([1, 'function']);
});
