import { Subject } from 'rxjs';
import { Waits } from '../../src/calls/waits.js';
import { PhaseSignals } from '../../src/core/phase-signals.js';
import { Shutdown } from '../../src/core/shutdown.js';
import { Sources } from '../../src/core/sources.js';
import { stepsForHook } from '../../src/hooks/hook-work.js';
import { InFlight } from '../../src/tracking/in-flight.js';
import { graph } from './engine-rig.js';
import { VirtualClock } from './virtual-clock.js';

export const DEFAULT_LIMITS = { timeout: 25_000, reserve: 6250, readinessDelay: 0 };

/**
 * What a real `Shutdown` needs, on the virtual clock. Fill `providers` with `{ token, hooks }`, `calls`
 * with undeclared entries, and `run` with sources and steps.
 */
export function shutdownRig(limits = {}) {
  const clock = new VirtualClock();
  const calls = Object.assign(new InFlight(), {
    markLoops: () => calls.running().forEach((entry) => (entry.isLoop = true)),
    followTimers: () => false,
  });
  const providers = [];
  const app = {
    clock,
    log: { verbose() {}, info() {}, warn() {}, failure() {}, flush() {} },
    settings: { limits: { ...DEFAULT_LIMITS, ...limits } },
    providers: { ...graph, nodesOf: (node) => [node], clientsOf: () => [], all: providers },
    findProviders() {},
    searchFields: () => [],
    placesOf: () => new Map(),
    hooksOf: ({ hooks }) => hooks,
    stepsForHook: (hook, shutdown) => stepsForHook(hook, shutdown, clock),
    createWaits: (engine, trigger) =>
      new Waits({ counted: calls, clock, graph: app.providers, engine, trigger }),
    startUpStep() {},
  };
  const run = {
    signals: new PhaseSignals(),
    events: new Subject(),
    sources: new Sources(),
    steps: new Set(),
    apps: new Set(),
    isReady: true,
    exitCodeAfter() {},
  };
  const trigger = (occasion = 'deploy', reason = { kind: 'manual' }) =>
    new Shutdown(reason, occasion, app, run);
  return { clock, app, calls, providers, run, trigger };
}
