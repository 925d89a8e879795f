import { Subject } from 'rxjs';
import { Phase } from '../../src/engine/phase.js';
import { PhaseSignals } from '../../src/lifecycle/phase-signals.js';
import { SEQUENCE } from '../../src/lifecycle/sequence.js';
import { Shutdown } from '../../src/lifecycle/shutdown.js';
import { Sources } from '../../src/lifecycle/sources.js';
import { InFlight } from '../../src/tracking/in-flight.js';
import { UndeclaredEntry } from '../../src/tracking/undeclared-entry.js';
import { modelApp } from '../fixtures/support/model-app.js';
import { forever } from './deferred.js';
import { graph } from './engine-rig.js';
import { VirtualClock } from './virtual-clock.js';

export const DEFAULT_LIMITS = { timeout: 25_000, reserve: 6250, readinessDelay: 0 };

const NO_LOG = { info() {}, warn() {}, failure() {}, flush() {} };

/**
 * Shuts a model application down with the real `Shutdown`, on the virtual clock.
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

  const calls = new InFlight();
  async function counted(name, provider, body, kind = 'call') {
    const entry = Object.assign(new UndeclaredEntry(name, provider), { since: clock.now() });
    const become = (value) => Object.defineProperty(entry, 'kind', { value, configurable: true });
    become(kind);
    const end = calls.add(entry);
    try {
      return await body(() => kind === 'unanswered' && become('call'));
    } catch (error) {
      entry.hasFailed = true;
      throw error;
    } finally {
      end();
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

  function hooksOf({ index }) {
    const { hook } = description.providers[index];
    if (!hook) return [];
    const { kind = 'onModuleDestroy', rank = 0 } = hook;
    const place = kind === 'PreDestroy' ? SEQUENCE.onModuleDestroy : { ...SEQUENCE[kind], rank };
    const step = { name: `P${index}.close`, owner: nodes[index], isHook: true };
    return [{ ...step, ...place, run: () => app.hookOf(index) }];
  }
  const parts = {
    clock,
    log: NO_LOG,
    settings: { limits: DEFAULT_LIMITS },
    providers: { ...graph, nodesOf: (node) => [node], all: nodes.map((_, index) => ({ index })) },
    undeclared: Object.assign(calls, { markLoops() {} }),
    discover() {},
    hooksOf,
    startUpStep() {},
  };

  const sources = new Sources();
  const { requestMs } = description;
  if (requestMs) {
    const stop = () => clock.sleep(requestMs);
    sources.add({ name: 'http', phase: Phase.Intake, work: new InFlight(), stop });
  }
  const [signals, events] = [new PhaseSignals(), new Subject()];
  const run = { signals, events, sources, steps: new Set(), apps: new Set(), isReady: true };

  async function live() {
    app.startUp();
    for (const entry of calls.running()) entry.isLoop = true;
    await app.serve();
    app.triggered();
    const report = await new Shutdown({ kind: 'manual' }, occasion, parts, run).run();
    return { report, record: app.exited() };
  }
  return clock.run(live());
}
