import { describe, expect, test } from '@jest/globals';
import { All, Controller, Get, Module, Post } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { compile, start } from '../support/app-rig.js';
import { HTTP1, HTTP2, serve } from '../support/http-clients.js';
import { NEST } from '../support/packages.js';

/** A delay that was waited out would outlast the test. */
const LONG_DELAY = { timeout: '10m', readinessDelay: '5m', http: { idleGrace: '5m' } };

test.each([...HTTP1, ...HTTP2])(
  'on %s, readinessPath answers 503 from the trigger on, and no other route does',
  async (variant) => {
    const { app, get, client } = await serve(variant, {
      options: { ...LONG_DELAY, readinessPath: '/fast' },
    });
    const open = client();
    const before = await open.get('/fast');
    expect(before.status).toBe(200);
    await app.terminateUntil('announce');

    expect(await open.get('/fast')).toMatchObject({ status: 503, body: '{"state":"draining"}' });
    const statusOf = async (path) => (await get(path)).status;
    const paths = ['/fast?probe=1', '/fast/', '/live', '/fast/more', '/faster'];
    expect(await Promise.all(paths.map(statusOf))).toEqual([503, 503, 200, 404, 404]);
    const statusFor = async (method) => (await client().open('/fast', { method })).status;
    expect([await statusFor('HEAD'), await statusFor('POST')]).toEqual([503, 404]);
  },
);

test.each(['express http', 'fastify http'])(
  'on %s, until then the answer is what it is without the option',
  async (variant) => {
    const answers = [{ readinessPath: '/fast' }, {}].map(async (options) => {
      const { headers, ...rest } = await (await serve(variant, { options })).get('/fast');
      return { ...rest, headers: { ...headers, date: undefined } };
    });
    expect(await answers[0]).toEqual(await answers[1]);
  },
);

test('a server of your own has it too', async () => {
  const env = { PREDESTROY_READINESS_PATH: '/fast' };
  const { app, get } = await serve(
    'express http',
    { options: LONG_DELAY, ownServers: true },
    { env },
  );
  await app.terminateUntil('announce');
  expect((await get('/fast')).status).toBe(503);
});

describe.each([ExpressAdapter, FastifyAdapter])('a path that no route of %p has', (Adapter) => {
  @Controller()
  class Routes {
    @Get('health') health() {}
    @Get('probes/:kind') probe() {}
    @All('any') any() {}
    @Post('orders') order() {}
  }

  @Module({ controllers: [Routes] })
  class Logged {
    configure(consumer) {
      consumer.apply((_request, _response, next) => next()).forRoutes('{*path}');
    }
  }

  test.each([
    ['/health', '', false],
    ['health/', '', false],
    ['/probes/ready', '', false],
    ['/any', '', false],
    ['/raw', '', false],
    ['/api/health', 'api', false],
    ['/helth', '', true],
    ['/orders', '', true],
    ['/', '', true],
    ['/health', 'api', true],
    ['/api/helth', 'api', true],
  ])('%s, with the prefix %j, gets a warning: %s', async (readinessPath, prefix, warns) => {
    const { app: module, logged } = await compile({ imports: [Logged] }, { readinessPath });
    const app = module.createNestApplication(new Adapter()).setGlobalPrefix(prefix);
    app
      .getHttpAdapter()
      .getInstance()
      .get('/raw', () => {});
    await app.init();
    const warnings = logged.warn.filter((line) => line.includes('no GET route has that path'));
    const isExpress4 = NEST === 10 && Adapter === ExpressAdapter;
    expect(warnings).toHaveLength(warns && !isExpress4 ? 1 : 0);
  });
});

test('an application with no HTTP server gets no warning, since a chart may set it for all', async () => {
  expect((await start({}, { readinessPath: '/health' })).logged.warn).toEqual([]);
});
