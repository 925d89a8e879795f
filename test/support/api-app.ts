// A real Nest application that is described by data, uses the public API alone, and runs on the virtual clock. It
// records what began, what ended, and whether what the work used was still open.
//
// providers: [{ injects: [indexes below its own], hook?: { kind, phase, priority, ms, awaitsLoops, sharedWith } }]
//            The first may instead be { kind: 'CallGate' } or { kind: 'Swappable' }.
// works:     [{ place, provider, steps: [{ means, provider, ms, swallows }], ... }]
//            A work begins at one of PLACES. Each step is one of MEANS, and begins the next with its last line.
import { Inject } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { Test } from '@nestjs/testing';
import * as api from '../../src/index.js';
import { backgroundClock, systemClock } from '../../src/util/clock.js';
import { injectedBy } from '../fixtures/support/model-app.js';
import { VirtualClock } from './virtual-clock.js';

export const NEST_HOOKS = ['onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown'];
const EXECUTOR = api.getExecutorToken('shared');
const ignore = () => {};

/** Each runs `body` on behalf of the provider `self`, and gives a promise of its end. `needs` is what it injects. */
export const MEANS = {
  call: { run: (self, name, body) => self[name](body) },
  ignored: { run: (self, name, body) => self[name](body) },
  track: {
    needs: api.ShutdownService,
    run: (self, name, body) => self.get('track').track(name, body),
  },
  source: { needs: api.ShutdownService, run: (self, name, body) => self.source.track(name, body) },
  submit: { needs: EXECUTOR, run: (self, name, body) => self.get('submit').submit(body, { name }) },
  execute: {
    needs: EXECUTOR,
    run: (self, name, body, more) => execute(self.get('execute'), name, body, more),
  },
  ownExecutor: { run: (self, name, body, more) => execute(self.executor, name, body, more) },
  /** Its listener is a method of any provider. */
  event: {
    needs: EventEmitter2,
    run: (self, name, body) => self.get('event').emitAsync(name, body),
  },
};

const execute = (executor, name, body, { onAbandoned }) =>
  new Promise((resolve) => executor.execute(() => body().finally(resolve), { name, onAbandoned }));

/** Whether a provider can no longer be used once its hook has run. The earlier hooks only stop things. */
const isFinal = ({ hook }) =>
  hook !== undefined && !hook.stopsFirst && ['flush', 'close', 'final'].includes(hook.phase);

export const nameOf = (work, step) => `w${work}s${step}`;

/** Runs `action` with the library's clocks replaced. A forced collection would only take time here. */
async function onVirtualClock(action) {
  const clock = new VirtualClock();
  const real = [{ ...systemClock }, { ...backgroundClock }, globalThis.gc];
  for (const one of [systemClock, backgroundClock])
    Object.assign(one, { now: clock.now, after: clock.after });
  globalThis.gc = ignore;
  try {
    return await action(clock);
  } finally {
    Object.assign(systemClock, real[0]);
    Object.assign(backgroundClock, real[1]);
    globalThis.gc = real[2];
  }
}

export const shutDownApiApp = (description) => onVirtualClock((clock) => live(description, clock));

async function live(description, clock) {
  const { providers, works } = description;
  const { sleep } = clock;
  const record = { pieces: [], hooks: [], trigger: undefined };
  let turn = 0;
  const warnings = [];
  const moment = () => ({ turn: turn++, at: clock.now() });
  const instances = [];
  const loops = providers.map(() => []);
  const hookOf = (provider) => record.hooks.find((hook) => hook.provider === provider);
  const isClosed = (provider) => hookOf(provider)?.closedAt !== undefined;
  const worksAt = (place, provider) =>
    [...works.keys()].filter(
      (index) => works[index].place === place && works[index].provider === provider,
    );

  /** Runs one step of a work, and the steps that follow it. `root` is what is known of the first. */
  async function start(index, root = {}, at = 0) {
    const { steps } = works[index];
    const { means, provider, ms, swallows, isSaved } = steps[at];
    const piece = { work: index, step: at, provider, means, root, accepted: moment(), closed: [] };
    record.pieces.push(piece);
    const body = async () => {
      piece.begin = moment();
      await sleep(ms);
      const used = [provider, ...injectedBy(description, provider)];
      if (providers[0].kind && used.includes(0)) await useFirst().catch(ignore);
      piece.closed = used.filter(isClosed);
      piece.end = moment();
      // What a provider does with its own resources after its own hook is its own affair.
      if (piece.closed.some((one) => one !== provider) && !swallows)
        throw new Error('It is closed.');
      if (steps[at + 1]) void start(index, root, at + 1);
    };
    const caller = instances[at === 0 ? works[index].provider : steps[at - 1].provider];
    const self = ['call', 'ignored'].includes(means) ? instances[provider] : caller;
    try {
      await MEANS[means].run(self, nameOf(index, at), body, {
        onAbandoned: isSaved ? ignore : undefined,
      });
      // @nestjs/event-emitter removes its listeners in `onApplicationShutdown`.
      piece.isRefused = !piece.begin;
    } catch (error) {
      piece.isRefused = !piece.begin && /takes no more|was refused/.test(error.message);
    }
  }

  const useFirst = () => instances[0].run?.(ignore) ?? instances[0].use(ignore);

  /** The turns of a loop or a worker. One that has a `lastTurn` does one more after it is told to stop. */
  async function turns(index, isStopped) {
    const { awaits, gapMs, lastTurn, steps } = works[index];
    const root = {};
    while (!isStopped()) {
      const done = start(index, root);
      await (awaits ? Promise.all([done, sleep(1)]) : sleep(steps[0].ms / 2));
      if (gapMs) await sleep(gapMs);
    }
    if (lastTurn) await (awaits ? start(index, root) : void start(index, root));
    root.end = moment();
  }

  async function runHook(provider) {
    const { ms, awaitsLoops } = providers[provider].hook;
    const hook = { provider, begin: moment() };
    record.hooks.push(hook);
    if (awaitsLoops) await Promise.all(loops[provider]);
    if (ms) await sleep(ms);
    for (const index of worksAt('hook', provider)) {
      const done = start(index, { hook });
      if (works[index].awaits) await done;
    }
    if (isFinal(providers[provider])) hook.closedAt = moment();
    hook.end = moment();
  }

  const held = providers.map(({ hook }, index) => {
    if (hook?.kind !== 'held') return undefined;
    class Held {}
    Held.prototype[`close${index}`] = () => runHook(index);
    decorate(api.PreDestroy(optionsOf(hook)), Held, `close${index}`);
    return new Held();
  });

  function declare({ kind, injects, hook }, index) {
    const provide = `P${index}`;
    if (kind) {
      const make = () => (kind === 'CallGate' ? new api.CallGate() : new api.Swappable({}, ignore));
      return { provide, useFactory: () => (instances[index] = make()) };
    }
    const meansUsed = works.flatMap(({ provider, steps }) =>
      steps.flatMap(({ means }, at) =>
        (steps[at - 1]?.provider ?? provider) === index ? means : [],
      ),
    );
    const tokens = [
      ...injects.map((other) => `P${other}`),
      ...new Set(meansUsed.flatMap((means) => MEANS[means].needs ?? [])),
    ];
    class Provider {
      #injected;
      held = held.filter(
        (one, at) => one && (at === index || providers[at].hook.sharedWith === index),
      );
      executor = meansUsed.includes('ownExecutor') && new api.TaskExecutor({ concurrency: 3 });
      constructor(...injected) {
        this.#injected = injected;
        instances[index] = this;
        if (meansUsed.includes('source'))
          this.source = this.get('source').addSource({ name: provide, phase: 'drain' });
      }
      get(means) {
        return this.#injected[tokens.indexOf(MEANS[means].needs)];
      }
      async loop(work) {
        await turns(work, () => hookOf(index) !== undefined);
      }
    }
    Object.defineProperty(Provider, 'name', { value: provide });
    const { prototype } = Provider;
    tokens.forEach((token, position) => Inject(token)(Provider, undefined, position));
    works.forEach(({ steps }, work) =>
      steps.forEach((_, at) => (prototype[nameOf(work, at)] = async (body) => body())),
    );
    for (const work of worksAt('worker', index)) {
      prototype[`worker${work}`] = async ({ signal }) => turns(work, () => signal.aborted);
      decorate(api.BackgroundWorker({ phase: works[work].phase }), Provider, `worker${work}`);
    }
    if (hook && [...NEST_HOOKS, 'PreDestroy'].includes(hook.kind))
      prototype[hook.kind] = () => runHook(index);
    if (hook?.kind === 'PreDestroy') decorate(api.PreDestroy(optionsOf(hook)), Provider, hook.kind);
    if (hook?.kind !== 'withPreDestroy') return { provide, useClass: Provider };
    // An object from a factory has its calls counted only if its class is marked.
    Reflect.defineMetadata('__injectable__', true, Provider);
    const factory = {
      provide,
      inject: tokens,
      useFactory: (...injected) => new Provider(...injected),
    };
    return api.withPreDestroy(factory, () => runHook(index), optionsOf(hook));
  }

  function startUp() {
    works.forEach(({ place, provider }, index) => {
      if (place === 'start-up') void start(index);
      if (place === 'loop') loops[provider].push(instances[provider].loop(index));
    });
  }

  const ignored = works.flatMap(({ steps }, work) =>
    steps.flatMap(({ means, provider }, at) =>
      means === 'ignored' ? `P${provider}.${nameOf(work, at)}` : [],
    ),
  );
  const stopFirst = providers.flatMap(({ hook }, index) => (hook?.stopsFirst ? `P${index}` : []));
  const app = await Test.createTestingModule({
    imports: [
      api.ShutdownModule.forRoot({ stopFirst, runningCalls: { ignore: ignored } }),
      api.ExecutorModule.register({ name: 'shared', concurrency: 5 }),
      EventEmitterModule.forRoot(),
    ],
    providers: [
      ...providers.map(declare),
      { provide: 'starter', useValue: { onModuleInit: startUp } },
    ],
  })
    .setLogger({ log: ignore, warn: (text) => warnings.push(text), error: ignore })
    .compile();
  const shutdown = app.get(api.ShutdownService);
  // A `CallGate` or a `Swappable` closes by itself.
  shutdown.events$.subscribe(({ type, name }) => {
    if (type !== 'step-begin' || name !== 'P0.close') return;
    record.hooks.push({ provider: 0, begin: moment(), closedAt: moment() });
  });
  providers.forEach(({ hook }, index) => {
    if (hook?.kind !== 'register') return;
    shutdown.register(() => runHook(index), {
      name: `P${index}`,
      owner: instances[index],
      ...optionsOf(hook),
    });
  });
  works.forEach(({ steps }, work) =>
    steps.forEach(({ provider }, at) => {
      const name = nameOf(work, at);
      app.get(EventEmitter2).on(name, (body) => instances[provider][name](body));
    }),
  );

  async function serve() {
    await app.init();
    const requests = shutdown.addSource({ name: 'requests', phase: 'intake' });
    works.forEach(({ place, afterMs }, index) => {
      if (place === 'before') void sleep(1000 - (afterMs % 1000)).then(() => start(index));
      if (place === 'timer') void sleep(1001 + afterMs).then(() => start(index));
      if (place === 'request')
        void requests.track('request', () => sleep(1001 + afterMs).then(() => void start(index)));
      if (place !== 'interval') return;
      void turns(index, () => hookOf(works[index].provider) !== undefined);
    });
    await sleep(1001);
    record.trigger = moment();
    await app.close('SIGTERM');
    const warnsOfOrder = warnings.some((text) => text.includes('keeps it from running later'));
    return {
      report: shutdown.report,
      warnsOfOrder,
      record: structuredClone({ ...record, exit: moment() }),
    };
  }
  return clock.run(serve());
}

const optionsOf = ({ phase, priority }) => ({ phase, priority });

function decorate(decorator, { prototype }, method) {
  decorator(prototype, method, Object.getOwnPropertyDescriptor(prototype, method));
}
