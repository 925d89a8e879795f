import { EventEmitter } from 'node:events';
import { createRequire } from 'node:module';
import { describe, expect, test } from '@jest/globals';
import { COMPILERS, TOOLCHAINS } from '../../test/support/compilers.js';
import { deferred } from '../../test/support/deferred.js';
import 'reflect-metadata';
import { isCompiledAsync } from './compiled-async.js';
import { RunningCalls } from './running-calls.js';

/** A class in another file, so that the compiler's helpers are not shared with it. */
const BASE = `export class Base { name = 'base'; listen(bus) { bus.on('paid', this.send); } }`;

/** Compiles a file, runs it, and gives its exports. */
function load(compile, source) {
  const module = { exports: {} };
  const require = (name) =>
    name === 'base' ? load(compile, BASE) : createRequire(import.meta.url)(name);
  new Function('module', 'exports', 'require', compile(source))(module, module.exports, require);
  return module.exports;
}

/** Compiles a file that exports `Service`, and builds an instance whose calls are counted. */
function build(compile, source, ...args) {
  const { Service } = load(compile, `import { Base } from 'base'; ${source}`);
  const calls = new RunningCalls(() => false);
  const service = calls.whileConstructing(Service, Service.prototype, () => new Service(...args));
  calls.addInstance(Service, Service.prototype, service, true);
  return { service, calls };
}

const ARROW = 'send = async (work) => { await work(this); };';
const OTHER = 'async other() { await this.bus; }';

/** Each has a `send(work)` that is running until the promise of `work()` has settled. */
const COUNTED = {
  'a method, alone in its file': '{ async send(work) { await work(); } }',
  'a method beside another': `{ ${OTHER} async send(work) { await work(); } }`,
  'a method with no await': `{ ${OTHER} async send(work) { return work(); } }`,
  'a method with defaults': `{ ${OTHER}
    async send(work, { open } = { open: ['('] }, ...rest) { await work(open, rest); } }`,
  'a method that uses super': `extends Base { ${OTHER}
    async send(work) { await work(super.listen); } }`,
  'a method with an async callback': `{
    async send(work) { await Promise.all([1].map(async () => { await work(); })); } }`,
  'an arrow, alone in its file': `{ ${ARROW} }`,
  'an arrow among fields': `{ count = 0; later; ${ARROW} ${OTHER} check = async () => this.send(this);
    constructor(private bus) { bus.on('ping', () => this.count++); } }`,
  'an arrow of a subclass': `extends Base { ${ARROW} count = 0; ${OTHER}
    constructor(private bus) { super(); this.count = bus.listenerCount('ping'); } }`,
  'an arrow beside one that is handed on': `{ ${ARROW} ping = async () => { await this.bus; };
    constructor(private bus) { bus.on('ping', this.ping); void this.other(); } ${OTHER} }`,
};

/** The constructor of each passes `send` to `bus.on('paid', …)`. */
const HANDED_ON = {
  'by its name': `{ ${ARROW} constructor(bus) { bus.on('paid', this.send); } }`,
  'by a computed name': `{ ${ARROW} constructor(bus) { bus.on('paid', this[bus.key]); } }`,
  'through a helper': `{ ${ARROW} constructor(bus) { bus.subscribe(this); } }`,
  'through a helper that is given its name': `{ ${ARROW} constructor(bus) { bus.subscribe(this, 'send'); } }`,
  'through a helper, in a subclass': `extends Base { ${ARROW}
    constructor(bus) { super(); bus.subscribe(this); } }`,
  'through an inherited method': `extends Base { ${ARROW}
    constructor(bus) { super(); this.listen(bus); } }`,
  'through super': `extends Base { ${ARROW} constructor(bus) { super(); super.listen(bus); } }`,
  'through an async method': `{ ${ARROW} constructor(bus) { void this.listen(bus); }
    async listen(bus) { bus.on('paid', this.send); } }`,
  'through an async method of a subclass': `extends Base { ${ARROW}
    constructor(bus) { super(); void this.start(bus); }
    async start(bus) { bus.on('paid', this.send, super.listen); } }`,
  'through another arrow': `{ ${ARROW} listen = (bus) => bus.on('paid', this.send);
    constructor(bus) { this.listen(bus); } }`,
  'through a callback': `{ ${ARROW} constructor(bus) { [bus].forEach((one) => one.on('paid', this.send)); } }`,
  'as it assigns it': `{ constructor(bus) { bus.on('paid', (this.send = async () => { await bus; })); } }`,
  'before it assigns it': `{ constructor(bus) {
    const send = async () => { await bus; }; bus.on('paid', send); this.send = send; } }`,
};

/** None of these is `async`, but each has an `async` function in it. */
const NOT_ASYNC = `export class Service {
  returnsCallback() { return async function () { await this; }; }
  returnsArrow() { return async () => this; }
  sharesPromise(work) { return (this.shared ??= (async () => work())()); }
  misleads() { this.bracket = '}'; return async function () {}; }
  async fails() { throw new Error('boom'); }
  async gives(value) { return value; }
}`;

const failing = async (cases, holds) => {
  const names = [];
  for (const [name, body] of Object.entries(cases))
    if (!(await holds(`export class Service ${body}`))) names.push(name);
  return names;
};

describe.each(TOOLCHAINS)('%s', (_, compile) => {
  test('a call is counted until it ends', async () => {
    const uncounted = await failing(COUNTED, async (source) => {
      const { service, calls } = build(compile, source, new EventEmitter());
      const work = deferred();
      const call = service.send(() => work.promise);
      const isCounted = () => calls.names().some((name) => name.endsWith('.send'));
      const wasCounted = isCounted();
      work.resolve();
      await call;
      return wasCounted && !isCounted();
    });
    expect(uncounted).toEqual([]);
  });

  test('an arrow that the constructor hands on keeps its identity', async () => {
    const replaced = await failing(HANDED_ON, (source) => {
      const subscribe = (listeners) => bus.on('paid', listeners.send);
      const bus = Object.assign(new EventEmitter(), { key: 'send', subscribe });
      const { service } = build(compile, source, bus);
      return bus.listeners('paid')[0] === service.send;
    });
    expect(replaced).toEqual([]);
  });

  test('results and errors stay as they are, and a shared promise stays the same one', async () => {
    const { service } = build(compile, NOT_ASYNC);
    await expect(service.fails()).rejects.toThrow('boom');
    expect([await service.gives(1), typeof service.misleads()]).toEqual([1, 'function']);
    expect(service.sharesPromise(() => 1)).toBe(service.shared);
    expect(await service.returnsArrow()()).toBe(service);
  });
});

test('an arrow that only forwards to its coroutine is counted, as SWC 1.5 compiles it', async () => {
  const compiled = `module.exports.Service = class {
    constructor() {
      this.send = function () {
        var _ref = async function (work) { await work(); };
        return function (work) { return _ref.apply(this, arguments); };
      }();
    }
  }`;
  const { service, calls } = build(() => compiled, '');
  void service.send(() => deferred().promise);
  expect(calls.names()).toEqual(['Object.send']);
});

// Any other shape is counted too, but by polling its promise, which is slower.
test.each(Object.keys(COMPILERS).filter((name) => /2016|no target/.test(name)))(
  'the output of %s is recognised for certain',
  (name) => {
    const { Service } = load(COMPILERS[name], NOT_ASYNC);
    const { gives, returnsCallback, returnsArrow, misleads } = Service.prototype;
    expect([gives, returnsCallback, returnsArrow, misleads].map(isCompiledAsync)).toEqual([
      true,
      false,
      false,
      false,
    ]);
  },
);
