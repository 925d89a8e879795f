import type { ApplicationParts } from './application-parts.js';
import { budgetFor } from './budget.js';
import { SourceDrain } from './drain.js';
import { Engine } from './engine.js';
import { PHASES } from './phase.js';
import type { ShutdownEvent } from './report/events.js';
import { describeFailure } from './report/verdict.js';
import type { Sources } from './sources.js';

/** Drains one microservice of a hybrid application, while the other servers keep running. No hook runs. */
export async function drainAlone(
  server: object | undefined,
  sources: Sources,
  { clock, log, providers, settings: { limits } }: ApplicationParts,
): Promise<void> {
  const source = sources.all.find(({ subject }) => subject === server);
  if (!source) return;
  const reason = { kind: 'close' } as const;
  const emit = (event: ShutdownEvent): void => {
    if (event.type === 'step-end' && event.status !== 'ok') log.error(describeFailure(event));
  };
  const engine = new Engine({ clock, graph: providers, limits, reason, emit });
  const trigger = { reason, budget: budgetFor('developer', limits) };
  const drain = new SourceDrain(sources, trigger, clock, engine, async () => {});
  for (const step of drain.stepsOf(source)) engine.add(step);
  for (const phase of PHASES) await engine.runPhase(phase);
  sources.remove(source);
}
