import { Engine } from '../../src/core/engine.js';
import { Phase, PHASES } from '../../src/core/phase.js';
import { createReport } from '../../src/core/report/verdict.js';
import { VirtualClock } from './virtual-clock.js';

/** Nodes are plain objects with `injects` and, for a module class, `members`. */
export const graph = {
  nodeOf: (owner) => owner,
  dependenciesOf: (node) => node.injects ?? [],
  membersOf: (node) => node.members ?? [],
};

export const LIMITS = { timeout: 20_000, reserve: 5000, readinessDelay: 0 };

export const stepOf = (name, more = {}) => ({
  name,
  phase: Phase.Close,
  priority: 0,
  run() {},
  ...more,
});

/** An engine on a virtual clock. A step takes 10 ms unless it has a `run` of its own. */
export function engineRig(limits = {}, { enter = undefined, ...host } = {}) {
  const clock = new VirtualClock();
  const events = [];
  const reason = { kind: 'manual' };
  const engine = new Engine({
    clock,
    graph,
    limits: { ...LIMITS, ...limits },
    reason,
    emit: (event) => events.push(event),
    ...host,
  });
  const runPhases = async () => {
    for (const phase of PHASES) await engine.runPhase(phase, enter);
  };
  const run = async () => {
    await clock.run(runPhases());
    const facts = { reason, durationMs: engine.elapsed, steps: engine.reports };
    return createReport(
      {
        ...facts,
        work: [],
        handedBack: [],
        stillRunning: [],
        crashes: [],
        unansweredAddresses: [],
      },
      engine.failed,
    );
  };
  return {
    clock,
    engine,
    events,
    run,
    add(name, more = {}) {
      const step = stepOf(name, { run: () => clock.sleep(10), ...more });
      engine.add(step);
      return () => engine.remove(step);
    },
    /** When each step began. */
    starts: async () => Object.fromEntries((await run()).steps.map((s) => [s.name, s.startMs])),
  };
}
