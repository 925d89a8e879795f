import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { expect, jest, test } from '@jest/globals';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import fc from 'fast-check';
import { compare, compareIn, compareProcesses, compiler } from '../support/compare.js';
import { turns } from '../support/deferred.js';

const withEmitter = (scenario, options = {}) =>
  compareIn(
    () => ({ imports: [EventEmitterModule.forRoot(options)] }),
    (app) => scenario(app.get(EventEmitter2)),
  );

test.each([
  ['once', [], 1],
  ['prependOnceListener', [], 1],
  ['many', [2], 2],
])('%s() calls its listener as often as it says, and leaves none', async (add, count, calls) => {
  const seen = await withEmitter((emitter) => {
    const listener = jest.fn();
    emitter[add]('paid', ...count, listener);
    for (let n = 0; n < 3; n++) emitter.emit('paid');
    return [listener.mock.calls.length, emitter.listenerCount('paid')];
  });
  expect(seen).toEqual([calls, 0]);
});

test("Node's events.once() leaves no listener", async () => {
  const seen = await withEmitter(async (emitter) => {
    const paid = once(emitter, 'paid');
    emitter.emit('paid', 1);
    return [await paid, emitter.listeners()];
  });
  expect(seen).toEqual([[1], []]);
});

test('a lazy query that a listener returns is not started', async () => {
  const seen = await withEmitter(async (emitter) => {
    const query = Object.fromEntries([['then', jest.fn()]]);
    emitter.on('paid', () => query).emit('paid');
    await setImmediate();
    return query.then.mock.calls.length;
  });
  expect(seen).toBe(0);
});

test('an emitter that two applications share is wrapped once, and drained by both', async () => {
  const emitter = new EventEmitter2();
  const compile = () => compiler(true)({ providers: [{ provide: 'bus', useValue: emitter }] });
  const first = await compile();
  const { emit } = emitter;
  const second = await compile();
  expect(emitter.emit).toBe(emit);
  expect([emit.name, emit.length]).toEqual([EventEmitter2.prototype.emit.name, 0]);

  const done = [];
  emitter.on('paid', async function () {
    await turns();
    done.push(this === emitter);
  });
  for (const app of [first, second]) {
    emitter.emit('paid');
    await app.close();
    expect(done.splice(0)).toEqual([true]);
  }
});

const SYMBOL = Symbol('order');
const event = fc.constantFrom(
  'a',
  'a.b',
  'a.*',
  '**',
  'error',
  'newListener',
  SYMBOL,
  ['a', 'b'],
  ['a', SYMBOL],
);
const listener = fc.nat(4).map((index) => ({ listener: index }));
const options = fc.constantFrom(
  undefined,
  undefined,
  true,
  false,
  { async: true },
  { nextTick: true },
  { promisify: true },
  { objectify: true },
  'bad',
);
const call = (methods, ...args) => fc.tuple(fc.constantFrom(...methods), ...args);
const operation = fc.oneof(
  call(
    ['on', 'addListener', 'prependListener', 'once', 'prependOnceListener'],
    event,
    listener,
    options,
  ),
  call(['many', 'prependMany'], event, fc.integer({ min: 1, max: 3 }), listener, options),
  call(['onAny', 'prependAny', 'offAny', 'on'], listener),
  call(['off', 'removeListener'], event, listener),
  call(['emit', 'emitAsync'], event, fc.nat()),
  call(['emit', 'emitAsync'], event, fc.nat(), fc.nat(), fc.nat()),
  call(
    ['listeners', 'listenerCount', 'hasListeners', 'removeAllListeners', 'waitFor', 'emit'],
    event,
  ),
  call([
    'listeners',
    'listenersAny',
    'eventNames',
    'hasListeners',
    'offAny',
    'removeAllListeners',
    'getMaxListeners',
  ]),
);

/** Applies the operations, and gives all that a caller or a listener can see. */
async function observe(emitter, operations) {
  const seen = [];
  const describe = (value) => {
    if (value === emitter) return 'the emitter';
    if (typeof value === 'function')
      return [listeners.indexOf(value), listeners.indexOf(value._origin)];
    if (Array.isArray(value)) return Array.from(value, describe);
    if (value?.hasRef) return 'an Immediate';
    return value?.off ? describe([value.emitter, value.event, value.listener]) : value;
  };
  const results = [
    () => 'value',
    async () => 'later',
    () => emitter.off('a', listeners[0]),
    () => {},
    () => Promise.resolve(4),
  ];
  const listeners = results.map(
    (result, index) =>
      function (...args) {
        seen.push(['called', index, describe([this, this.event, ...args])]);
        return result();
      },
  );
  for (const [method, ...args] of operations) {
    try {
      const result = emitter[method](...args.map((arg) => listeners[arg?.listener] ?? arg));
      const note = (value) => seen.push([method, describe(value)]);
      if (result?.then) result.then(note, (error) => note(String(error)));
      else note(result);
    } catch (error) {
      seen.push([method, 'threw', error.message]);
    }
    await setImmediate();
  }
  return seen;
}

test('random sequences of the whole API look the same', async () => {
  const settings = fc.record({
    wildcard: fc.boolean(),
    newListener: fc.boolean(),
    removeListener: fc.boolean(),
    maxListeners: fc.constant(0),
  });
  await fc.assert(
    fc.asyncProperty(
      settings,
      fc.array(operation, { maxLength: 30, size: 'max' }),
      async (given, operations) => {
        await compare(async (compile) => {
          const emitter = new EventEmitter2(given);
          const app = await compile({ providers: [{ provide: 'bus', useValue: emitter }] });
          const seen = await observe(emitter, operations);
          await app.close();
          return seen;
        });
      },
    ),
    { seed: 1, numRuns: 250 },
  );
});

test("a listener's stack trace still shows who has emitted the event", async () => {
  const { said } = await compareProcesses('a listener makes an error');
  expect(said).toEqual(['listenToShipped,shipOrder,listenToPaid,payOrder,placeOrder', 'limit 10']);
});
