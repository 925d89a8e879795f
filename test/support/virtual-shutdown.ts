import { Phase } from '../../src/core/phase.js';
import { amongHooks, SEQUENCE } from '../../src/core/sequence.js';
import { InFlight } from '../../src/tracking/in-flight.js';
import { Entry } from '../../src/tracking/entry.js';
import { runAs } from '../../src/tracking/origin.js';
import { modelApp } from '../fixtures/support/model-app.js';
import { forever } from './deferred.js';
import { shutdownRig } from './shutdown-rig.js';

const PLACES = {
  PreDestroy: amongHooks(Phase.Close),
  Flush: amongHooks(Phase.Flush),
  Drain: amongHooks(Phase.Drain),
  stopFirst: { ...SEQUENCE.onModuleDestroy, stopsIn: Phase.Announce },
};

/**
 * Shuts a model application down with the real `Shutdown`, on the virtual clock.
 * Its `requestMs` is for how long a request holds Intake after the trigger.
 */
export async function shutDownVirtually(description, occasion = 'deploy') {
  const { clock, calls, providers, run, trigger } = shutdownRig();
  const nodes = [];
  for (const { injects } of description.providers) {
    nodes.push({ injects: injects.map((index) => nodes[index]) });
  }
  description.providers.forEach(({ members = [] }, index) => {
    nodes[index].members = members.map((member) => nodes[member]);
  });

  async function counted(name, provider, body, kind = 'call') {
    const entry = Object.assign(
      new Entry(name, { provider, isMethod: Boolean(provider), isUndeclared: true }),
      { since: clock.now() },
    );
    const become = (value) => Object.defineProperty(entry, 'kind', { value, configurable: true });
    become(kind);
    const end = calls.add(entry);
    try {
      return await runAs(entry, () => body(() => kind === 'unanswered' && become('call')));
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

  providers.push(...nodes.map((instance) => ({ instance, hooks: [] })));
  description.providers.forEach(({ hook }, index) => {
    if (!hook) return;
    const { kind = 'onModuleDestroy', rank = 0 } = hook;
    const place = PLACES[kind] ?? { ...SEQUENCE[kind], rank };
    const step = { name: `P${index}.close`, owner: nodes[index], isHook: true };
    if (['onModuleDestroy', 'beforeApplicationShutdown'].includes(kind))
      step.stopFirstName = `P${index}`;
    providers[index].hooks.push({ ...step, ...place, run: () => app.hookOf(index) });
  });
  const { requestMs } = description;
  if (requestMs) {
    const stop = () => clock.sleep(requestMs);
    run.sources.add({ name: 'http', phase: Phase.Intake, work: new InFlight(), stop });
  }

  async function live() {
    const plan = trigger(occasion).plan();
    app.startUp();
    calls.markLoops();
    await app.serve();
    app.triggered();
    const report = await trigger(occasion).run();
    return { plan, report, record: app.exited() };
  }
  return clock.run(live());
}
