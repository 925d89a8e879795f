// A hook of ours follows the late hooks of Nest's in the providers that inject it.
import { beforeEach, describe, expect, test } from '@jest/globals';
import { Inject, Module } from '@nestjs/common';
import { PreDestroy, withPreDestroy } from '../../src/index.js';
import { compile, start } from '../support/app-rig.js';
import { turns } from '../support/deferred.js';

let rows;
beforeEach(() => void (rows = []));

const note = (name) => async () => void (await turns(), rows.push(name));
const ofNest = (provide, hook, inject = []) => ({
  provide,
  inject,
  useFactory: () => ({ [hook]: note(provide) }),
});
const ours = (provide, inject = [], options = {}) =>
  withPreDestroy(
    { provide, inject, useFactory: () => ({}) },
    () => void rows.push(provide),
    options,
  );

async function orderOf(providers) {
  const { close, logged, shutdown } = await start({ providers });
  const planned = shutdown
    .plan()
    .phases.flatMap(({ steps }) => steps.map(({ name }) => name.split('.')[0]));
  expect((await close()).clean).toBe(true);
  expect(planned.filter((name) => rows.includes(name))).toEqual(rows);
  return { order: rows, warnings: logged.warn };
}

describe.each(['beforeApplicationShutdown', 'onApplicationShutdown'])('%s', (hook) => {
  const user = ofNest('user', hook, ['client']);
  const WARNS = [
    expect.stringMatching(new RegExp(`^client\\.preDestroy .*runs before user\\.${hook}, `)),
  ];

  test('finds open what it injects, also through others', async () => {
    const providers = [user, ours('client', ['pool']), ours('pool'), ours('other')];
    expect(await orderOf(providers)).toEqual({
      order: ['other', 'user', 'client', 'pool'],
      warnings: [],
    });
  });

  test('of a module class finds a provider of its module open', async () => {
    class Client {
      @PreDestroy() close() {
        rows.push('client');
      }
    }
    @Module({ providers: [Client] })
    class Feature {
      @Inject(Client) client;
    }
    Feature.prototype[hook] = note('module');
    await (await start({ imports: [Feature] })).close();
    expect(rows).toEqual(['module', 'client']);
  });

  test('leaves a hook of a lower priority after the one that moves', async () => {
    const providers = [
      user,
      ours('client'),
      ours('last', [], { priority: -2 }),
      ours('redis', [], { priority: -1 }),
    ];
    expect(await orderOf(providers)).toEqual({
      order: ['user', 'client', 'redis', 'last'],
      warnings: [],
    });
  });

  test('does not move a hook past the close of what that needs, and warns', async () => {
    const providers = [user, ours('client', ['db']), ofNest('db', 'onModuleDestroy')];
    expect(await orderOf(providers)).toEqual({ order: ['client', 'db', 'user'], warnings: WARNS });
  });

  test('does not move a hook past one with no owner, which may close anything', async () => {
    const { app, shutdown, close, logged } = await compile({ providers: [user, ours('client')] });
    shutdown.register(note('unowned'), { name: 'unowned' });
    await app.init();
    await close();
    expect([rows, logged.warn]).toEqual([['client', 'unowned', 'user'], WARNS]);
  });

  test.each([1, -1])('obeys the priority %i, and warns', async (priority) => {
    expect(await orderOf([user, ours('client', [], { priority })])).toEqual({
      order: ['client', 'user'],
      warnings: WARNS,
    });
  });
});

test("a hook does not move beside that of a module class which may close what it needs, as TypeORM's does", async () => {
  @Module({ providers: [{ provide: 'source', useValue: {} }], exports: ['source'] })
  class Orm {
    onApplicationShutdown = note('orm');
  }
  const providers = [
    ofNest('user', 'onApplicationShutdown', ['client']),
    ours('client', ['source']),
  ];
  const { close, logged } = await start({ imports: [Orm], providers });
  await close();
  expect([rows[0], logged.warn.length]).toEqual(['client', 1]);
});
