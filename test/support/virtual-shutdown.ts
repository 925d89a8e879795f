import { Engine } from '../../src/engine/engine.js';
import { Phase } from '../../src/engine/phase.js';
import { closesSomething } from '../../src/engine/step.js';
import { createReport } from '../../src/engine/verdict.js';
import { SEQUENCE } from '../../src/lifecycle/sequence.js';
import { budgetFor } from '../../src/lifecycle/undeclared/budget.js';
import { Waits } from '../../src/lifecycle/undeclared/waits.js';
import { UndeclaredEntry } from '../../src/tracking/undeclared-entry.js';
import { modelApp } from '../fixtures/support/model-app.js';
import { forever } from './deferred.js';
import { graph as plainGraph } from './engine-rig.js';
import { VirtualClock } from './virtual-clock.js';

export const DEFAULT_LIMITS = { timeout: 25_000, reserve: 6250, readinessDelay: 0 };

const graph = { ...plainGraph, nodesOf: (provider) => [provider] };

/**
 * Shuts a model application down with the real engine, waits and verdict, on the virtual clock.
 * Its `requestMs` is for how long a request holds Intake after the trigger.
 */
export async function shutDownVirtually(description, occasion = 'deploy') {
  const clock = new VirtualClock();
  const nodes = [];
  for (const { injects } of description.providers) {
    nodes.push({ injects: injects.map((index) => nodes[index]) });
  }
  description.providers.forEach(({ members = [] }, index) => {
    nodes[index].members = members.map((member) => nodes[member]);
  });

  const running = new Set();
  let waits;
  async function counted(name, provider, body, kind = 'call') {
    const entry = new UndeclaredEntry(name, provider);
    const become = (value) => Object.defineProperty(entry, 'kind', { value, configurable: true });
    become(kind);
    const isOfHook = description.works[/\d+$/.exec(name)[0]].kind === 'ofHook';
    running.add(Object.assign(entry, { since: clock.now() }));
    waits?.add(entry, isOfHook);
    try {
      return await body(() => kind === 'unanswered' && become('call'));
    } catch (error) {
      entry.hasFailed = true;
      throw error;
    } finally {
      running.delete(entry);
      entry.end();
    }
  }
  const app = modelApp(description, {
    now: clock.now,
    sleep: clock.sleep,
    hang: forever,
    invoke: (provider, method, body) => counted(`P${provider}.${method}`, nodes[provider], body),
    request: (name, method, body) =>
      counted(name, undefined, body, method === 'GET' ? 'read' : 'unanswered'),
  });

  async function run() {
    app.startUp();
    for (const entry of running) entry.isLoop = true;
    await app.serve();
    const engine = new Engine({
      clock,
      graph,
      limits: DEFAULT_LIMITS,
      emit() {},
      enter: (phase) => phase === Phase.Close && waits.orderHooks(engine.waiting),
      before: (step) => (closesSomething(step) ? waits.beforeHook(step.owner) : undefined),
    });
    app.triggered();
    const budget = budgetFor(occasion, DEFAULT_LIMITS);
    waits = new Waits({ clock, graph, budget, elapsed: () => engine.elapsed });
    for (const entry of running) waits.add(entry);

    const wait = (place, run) => engine.add({ name: 'wait', ...place, run, pending: () => [] });
    const { requestMs } = description;
    if (requestMs) {
      engine.add({ name: 'http', ...SEQUENCE.outsideSources, run: () => clock.sleep(requestMs) });
    }
    const { insideSources, workOfFlush, workOfClose, workOfNestHooks, workOfFinal } = SEQUENCE;
    for (const place of [insideSources, workOfFlush, workOfClose, workOfNestHooks, workOfFinal]) {
      wait(place, () => waits.settle());
    }
    wait(SEQUENCE.undeclaredWork, () => waits.afterHooks().then(() => waits.end()));
    description.providers.forEach(({ hook }, index) => {
      if (!hook) return;
      const { kind = 'onModuleDestroy', rank = 0 } = hook;
      const place = kind === 'PreDestroy' ? SEQUENCE.onModuleDestroy : { ...SEQUENCE[kind], rank };
      const step = { name: `P${index}.close`, owner: nodes[index], isHook: true };
      engine.add({ ...step, ...place, run: () => app.hookOf(index) });
    });

    const reason = { kind: 'manual' };
    await engine.run(reason);
    const facts = { reason, durationMs: engine.elapsed, steps: engine.reports, crashes: [] };
    const report = createReport({ ...facts, work: waits.named(), stillRunning: [] }, engine.failed);
    return { report, record: app.exited() };
  }
  return clock.run(run());
}
