import { expect, jest, test } from '@jest/globals';
import { DependencyIndex } from '../../src/calls/dependency-index.js';
import { SEQUENCE } from '../../src/core/sequence.js';
import { Entry } from '../../src/tracking/entry.js';
import { afterTest } from '../support/cleanup.js';
import { shutdownRig } from '../support/shutdown-rig.js';

/** How often a shutdown asks how a hook is related to a provider, if each provider's hook stops its loop. */
async function questionsWith(count) {
  const { clock, calls, providers, trigger } = shutdownRig();
  const database = {};
  const hookOf = (owner, run) => ({
    name: 'close',
    ...SEQUENCE.onModuleDestroy,
    isHook: true,
    owner,
    run,
  });
  providers.push({ hooks: [hookOf(database, () => {})] });
  for (let index = 0; index < count; index++) {
    const poller = { injects: [database] };
    providers.push({ hooks: [hookOf(poller, calls.add(new Entry('loop', { provider: poller })))] });
  }
  calls.markLoops();

  let questions = 0;
  const { ofHook } = DependencyIndex.prototype;
  const spy = jest.spyOn(DependencyIndex.prototype, 'ofHook').mockImplementation(function (owner) {
    return new Proxy(ofHook.call(this, owner), {
      apply: (ask, _, args) => (questions++, ask(...args)),
    });
  });
  afterTest(() => spy.mockRestore());
  expect((await clock.run(trigger().run())).clean).toBe(true);
  spy.mockRestore();
  return questions;
}

test('ten times the providers with a loop take about ten times the work', async () => {
  const [few, many] = [await questionsWith(30), await questionsWith(300)];
  expect(many / few).toBeLessThan(12);
});
