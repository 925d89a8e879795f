import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import { Controller, Injectable } from '@nestjs/common';
import {
  CommandBus,
  CommandHandler,
  CqrsModule,
  EventBus,
  EventsHandler,
  UnhandledExceptionBus,
} from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { WsAdapter } from '@nestjs/platform-ws';
import { Interval, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { SubscribeMessage, WebSocketGateway } from '@nestjs/websockets';
import { CronJob } from 'cron';
import { firstValueFrom, lastValueFrom, of, toArray } from 'rxjs';
import { WebSocket } from 'ws';
import { freePort } from '../../scripts/free-port.js';
import { afterTest } from '../support/cleanup.js';
import { compare, compareIn, outcomeOf } from '../support/compare.js';
import { deferred } from '../support/deferred.js';

// If this package loads before @nestjs/core, a cycle of requires leaves Nest 11.2 with no WebSocket
// gateways. Jest links static imports concurrently, so only a dynamic import is sure to come last.
const {
  ClientProxy,
  ClientProxyFactory,
  ClientsModule,
  ClientTCP,
  EventPattern,
  MessagePattern,
  RpcException,
} = await import('@nestjs/microservices');

describe('ClientProxy', () => {
  const remote = () => ({ imports: [ClientsModule.register([{ name: 'remote' }])] });

  test.each(['send', 'emit'])(
    'a spy on the prototype of %s() after compile() is used',
    async (method) => {
      const seen = await compareIn(remote, (app) => {
        const reply = of('mocked');
        const spy = jest.spyOn(ClientProxy.prototype, method).mockReturnValue(reply);
        const client = app.get('remote');
        const observed = [
          client[method]('a', 1) === reply,
          jest.isMockFunction(client[method]),
          spy.mock.calls,
        ];
        spy.mockRestore();
        return observed;
      });
      expect(seen).toEqual([true, true, [['a', 1]]]);
    },
  );

  test("a subclass's mocks stay mocks", async () => {
    class Fake extends ClientTCP {
      emit = jest.fn();
      send = jest.fn();
    }
    const providers = () => [{ provide: 'remote', useValue: new Fake({}) }];
    const seen = await compareIn(
      () => ({ providers: providers() }),
      (app) => {
        const client = app.get('remote');
        client.emit.mockReturnValueOnce('first');
        const results = [client.emit('a', 1), client.emit('b', 2), client.send('c', 3)];
        expect(client.emit).toHaveBeenCalledTimes(2);
        return [results, Object.keys(client)];
      },
    );
    expect(seen[0]).toEqual(['first', undefined, undefined]);
  });
});

test('a TCP microservice answers, streams and fails the same, in each of two rounds', async () => {
  const seen = await compare(async (compile) => {
    let handled;
    @Controller()
    class Handlers {
      @MessagePattern('value') async value(data) {
        return data;
      }
      @MessagePattern('stream') stream() {
        return of(1, 2, 3);
      }
      @MessagePattern('fails') fails() {
        throw new RpcException('no');
      }
      @EventPattern('event') event(data) {
        handled.resolve(data);
      }
    }
    const module = await compile({ controllers: [Handlers] });
    const options = { host: '127.0.0.1', port: await freePort() };
    const outcomes = [];
    for (let round = 0; round < 2; round++) {
      const app = module.createNestMicroservice({ options });
      await app.listen();
      const client = ClientProxyFactory.create({ options });
      for (const pattern of ['value', 'stream', 'fails']) {
        outcomes.push(
          await outcomeOf(() => lastValueFrom(client.send(pattern, 1).pipe(toArray()))),
        );
      }
      handled = deferred();
      client.emit('event', round);
      outcomes.push(await handled.promise);
      client.close();
      await app.close();
    }
    return outcomes;
  });
  expect(seen.slice(4)).toEqual([{ value: [1] }, { value: [1, 2, 3] }, { error: 'no' }, 1]);
});

test('a gateway replies and calls its hooks the same, in each of two rounds', async () => {
  const seen = await compare(async (compile) => {
    const calls = [];
    let left;
    @WebSocketGateway()
    class Gateway {
      @SubscribeMessage('echo') async echo(_client, data) {
        return { event: 'echo', data };
      }
      handleConnection(_client, request) {
        calls.push([this instanceof Gateway, request.url]);
      }
      handleDisconnect() {
        left.resolve();
      }
    }
    const module = await compile({ providers: [Gateway] });
    for (let round = 0; round < 2; round++) {
      const app = module.createNestApplication();
      await app.useWebSocketAdapter(new WsAdapter(app)).listen(0, '127.0.0.1');
      left = deferred();
      const socket = new WebSocket((await app.getUrl()).replace('http', 'ws'));
      await once(socket, 'open');
      socket.send(JSON.stringify({ event: 'echo', data: round }));
      calls.push(String(await once(socket, 'message')));
      socket.close();
      await left.promise;
      await app.close();
    }
    return calls;
  });
  expect(seen.slice(2)).toEqual([[true, '/'], '{"event":"echo","data":1},false']);
});

test('cqrs gives the same results and errors, and sees a spy on a handler', async () => {
  class Paid {}
  class Ship {}
  const promise = Promise.resolve('shipped');
  @CommandHandler(Ship)
  class ShipHandler {
    execute = () => promise;
  }
  @EventsHandler(Paid)
  class PaidHandler {
    #secret = 'secret';
    handle() {
      throw new Error(this.#secret);
    }
  }
  const metadata = () => ({
    imports: [CqrsModule.forRoot()],
    providers: [ShipHandler, PaidHandler],
  });
  const seen = await compareIn(metadata, async (app) => {
    const spy = jest.spyOn(app.get(PaidHandler), 'handle');
    const unhandled = firstValueFrom(app.get(UnhandledExceptionBus));
    app.get(EventBus).publish(new Paid());
    return [
      (await unhandled).exception.message,
      spy.mock.calls.length,
      app.get(CommandBus).execute(new Ship()) === promise,
      (await outcomeOf(() => app.get(CommandBus).execute(new Paid()))).error,
    ];
  });
  expect(seen.slice(0, 3)).toEqual(['secret', 1, true]);
});

test('the scheduler registry keeps jobs and timers as they were given', async () => {
  const seen = await compareIn(
    () => ({ imports: [ScheduleModule.forRoot()] }),
    async (app) => {
      const registry = app.get(SchedulerRegistry);
      const calls = [];
      const job = CronJob.from({
        cronTime: '0 0 1 1 *',
        context: 'context',
        onTick() {
          calls.push(this);
        },
      });
      registry.addCronJob('job', job);
      job.addCallback(() => calls.push('added'));
      await job.fireOnTick();
      const fired = deferred();
      const timer = setTimeout(
        function (argument) {
          fired.resolve([this === timer, argument]);
        },
        1,
        'argument',
      );
      registry.addTimeout('timer', timer);
      const duplicate = await outcomeOf(() => registry.addTimeout('timer', timer));
      return [calls, await fired.promise, registry.getCronJob('job') === job, 'error' in duplicate];
    },
  );
  expect(seen).toEqual([['context', 'added'], [true, 'argument'], true, true]);
});

test('close() returns under fake timers, while a tick and a listener sleep on one', async () => {
  const seen = await compare(async (compile) => {
    const calls = [];
    const sleep = (name) => (
      calls.push(name),
      new Promise((resolve) => setTimeout(resolve, 60_000))
    );
    @Injectable()
    class Sleeper {
      @Interval(1000) async tick() {
        await sleep('tick');
      }
      @OnEvent('paid') async paid() {
        await sleep('listener');
      }
      onModuleDestroy() {
        calls.push('closed');
      }
    }
    const app = await compile({
      imports: [ScheduleModule.forRoot(), EventEmitterModule.forRoot()],
      providers: [Sleeper],
    });
    jest.useFakeTimers();
    afterTest(() => jest.useRealTimers());
    await app.init();
    jest.advanceTimersByTime(1000);
    app.get(EventEmitter2).emit('paid');
    await app.close();
    jest.useRealTimers();
    await setImmediate();
    return calls;
  });
  expect(seen).toEqual(['tick', 'listener', 'closed']);
}, 5000);
