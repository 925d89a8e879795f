// Which lifecycle hooks Nest calls, how often and in which order. Minor releases of Nest change all three.
import { expect, test } from '@jest/globals';
import { ModuleRef } from '@nestjs/core';
import fc from 'fast-check';
import { compare, compiler } from '../support/compare.js';
import { isAtLeast, NEST } from '../support/packages.js';

const IS_12_8 = isAtLeast('@nestjs/core', '12.8');
const INIT_HOOKS = ['onModuleInit', 'onApplicationBootstrap'];
const CLOSE_HOOKS = ['onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown'];

const moduleOf = (name, metadata = {}) => ({ module: { [name]: class {} }[name], ...metadata });

/** An object that notes the calls of these hooks. */
const noting = (calls, name, hooks) =>
  Object.fromEntries(hooks.map((hook) => [hook, () => void calls.push(`${hook} ${name}`)]));

/** Starts and closes an application of the modules that `declare` returns, and gives the calls noted. */
const callsOf = (declare) => async (compile) => {
  const calls = [];
  await (await (await compile({ imports: declare(calls) })).init()).close();
  return calls;
};

test("hooks of modules that inject nothing from each other keep this Nest's own order", async () => {
  const order = await compare(
    callsOf((calls) => {
      const one = (name, imports = []) =>
        moduleOf(name, {
          imports,
          providers: [{ provide: name, useValue: noting(calls, name, CLOSE_HOOKS) }],
        });
      return [one('Outer', [one('Inner')]), one('Sibling')];
    }),
  );
  expect(order[0]).toBe(`onModuleDestroy ${NEST > 10 ? 'Sibling' : 'Inner'}`);
});

test.each([
  ['a factory', () => ({ useFactory: (poller) => poller, inject: ['poller'] })],
  ['a value', (poller) => ({ useValue: poller })],
])('an instance that a second module shares through %s starts as often', async (_, share) => {
  const calls = await compare(
    callsOf((calls) => {
      const poller = noting(calls, 'poller', INIT_HOOKS);
      const providers = [{ provide: 'poller', useValue: poller }];
      const imports = [moduleOf('Polling', { providers, exports: ['poller'] })];
      return [moduleOf('Sharing', { imports, providers: [{ provide: 'it', ...share(poller) }] })];
    }),
  );
  if (IS_12_8) expect(calls).toEqual(INIT_HOOKS.map((hook) => `${hook} poller`));
});

test('a value that two modules provide closes once, with the module that has started it', async () => {
  const scenario = callsOf((calls) => {
    const database = { provide: 'database', useValue: noting(calls, 'database', CLOSE_HOOKS) };
    const user = { provide: 'user', useValue: noting(calls, 'user', CLOSE_HOOKS) };
    const inner = moduleOf('Inner', { providers: [database] });
    const middle = moduleOf('Middle', { imports: [inner], providers: [user] });
    return [moduleOf('Outer', { imports: [middle], providers: [database] })];
  });
  // An older Nest calls the database's hooks for both modules.
  const calls = await (IS_12_8 ? compare(scenario) : scenario(compiler(true)));
  const order = NEST > 10 ? ['user', 'database'] : ['database', 'user'];
  expect(calls).toEqual(CLOSE_HOOKS.flatMap((hook) => order.map((name) => `${hook} ${name}`)));
});

test('a database that a global module injects, and a deep module fetches, closes in its turn', async () => {
  const calls = await compare(
    callsOf((calls) => {
      const database = moduleOf('Database', {
        providers: [{ provide: 'db', useValue: noting(calls, 'database', ['onModuleDestroy']) }],
        exports: ['db'],
      });
      const global = moduleOf('Settings', {
        global: true,
        imports: [database],
        providers: [{ provide: 'settings', useFactory: () => ({}), inject: ['db'] }],
      });
      const useFactory = (moduleRef) => ({
        onModuleDestroy: () => calls.push(moduleRef.get('db', { strict: false }) && 'audit'),
      });
      let deep = moduleOf('Audit', {
        providers: [{ provide: 'a', useFactory, inject: [ModuleRef] }],
      });
      for (const name of ['C', 'B', 'A']) deep = moduleOf(name, { imports: [deep] });
      return [global, deep];
    }),
  );
  if (IS_12_8) expect(calls).toEqual(['audit', 'onModuleDestroy database']);
});

// A provider with hooks injects nothing here, so the library's own rule has nothing to add to Nest's order.
test('in random trees of modules, every hook runs as often and in the same order', async () => {
  const module = fc.record({
    global: fc.boolean(),
    imports: fc.uniqueArray(fc.nat(6), { maxLength: 3 }),
    injectsImports: fc.boolean(),
    sharesImports: fc.boolean(),
  });
  const declare = (models) => (calls) => {
    const modules = [];
    for (const [index, { global, imports, injectsImports, sharesImports }] of models.entries()) {
      const name = `m${index}`;
      const inject = imports.filter((other) => other < index).map((other) => `m${other}`);
      const useValue = noting(calls, name, [...INIT_HOOKS, ...CLOSE_HOOKS]);
      const providers = [{ provide: name, useValue }];
      if (injectsImports) providers.push({ provide: 'user', useFactory: () => ({}), inject });
      // An older Nest closes a shared instance once for each module, and the library closes it once.
      if (sharesImports && IS_12_8)
        providers.push({
          provide: 'shared',
          useFactory: (first) => first,
          inject: inject.slice(0, 1),
        });
      const imported = imports.flatMap((other) => modules[other] ?? []);
      modules.push(moduleOf(name, { global, imports: imported, providers, exports: [name] }));
    }
    return modules.slice(-3);
  };
  const property = fc.asyncProperty(fc.array(module, { minLength: 4, maxLength: 8 }), (models) =>
    compare(callsOf(declare(models))).then((calls) => calls.length > 0),
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
