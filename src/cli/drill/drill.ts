import { setTimeout } from 'node:timers/promises';
import { AS_ON_PLATFORM } from '../../process/inspection-file.js';
import { settlesWithin, systemClock } from '../../util/clock.js';
import { formatMs } from '../../util/text.js';
import { CannotRun } from '../cannot-run.js';
import type { DrillOptions } from './drill-options.js';
import { Load } from './load.js';
import { acceptsConnections, hasGraphqlErrors, isReady, probe, type Reply } from '../requests.js';
import { describeExit, type ServiceProcess } from '../service-process.js';
import { withService, type Hooks } from '../session.js';
import type { Inspector } from '../inspector.js';
import { renderOutput } from '../findings.js';
import { runScript } from './script.js';
import { judge, type DrillResult, type Observations } from './verdict.js';

const POLL_MS = 20;
/** The time for a request to be written, and for the last responses to arrive after the exit. */
const LOOPBACK_MS = 1000;

export interface DrillHooks extends Hooks {
  readonly env?: NodeJS.ProcessEnv;
  onReply?(reply: Reply): void;
}

/** Rehearses one shutdown of the command. Throws `CannotRun` if it cannot. No process outlives it. */
export async function drill(options: DrillOptions, hooks: DrillHooks = {}): Promise<DrillResult> {
  for (const url of [options.url, options.ready]) {
    if (!url || !(await acceptsConnections(url))) continue;
    throw new CannotRun(
      `${url.origin} already answers, before the command has started. Stop what runs there: ` +
        'the drill puts load only on a service that it has started itself.',
    );
  }
  const env = hooks.env ?? process.env;
  const platform = options.isAsInPod ? 'Kubernetes' : undefined;
  return withService(
    options.command,
    { ...env, [AS_ON_PLATFORM]: platform },
    async (service, inspector) => {
      hooks.onProgress?.('Waiting for the command to get ready');
      const url = options.url ?? options.ready;
      if (url) await untilReady(service, { ...options, url });
      else await inspector.untilReady(service, options.startTimeoutMs);
      if (options.before !== undefined) await runBefore(options.before, env, hooks);
      const seen = await rehearse(service, inspector, options, hooks);
      await service.dispose();
      const acknowledged = seen.replies.filter(
        ({ status = 0 }) => status >= 200 && status < 300,
      ).length;
      const verification =
        options.verify === undefined
          ? undefined
          : await runScript(options.verify, { ...env, DRILL_ACKNOWLEDGED: String(acknowledged) });
      return judge(
        options,
        { ...seen, acknowledged, verification, report: inspector.ending, notes: inspector.notes },
        service.output,
      );
    },
  );
}

export async function untilReady(
  service: ServiceProcess,
  { url, ready, startTimeoutMs }: Pick<DrillOptions, 'ready' | 'startTimeoutMs'> & { url: URL },
): Promise<void> {
  const giveUpAt = systemClock.now() + startTimeoutMs;
  for (;;) {
    const reply = ready && (await probe(ready));
    if (service.exit)
      throw new CannotRun(`The command ${describeExit(service.exit)} before it was ready.`);
    const isUp = !reply || isReady(reply);
    if (isUp && (await acceptsConnections(url))) return;
    if (systemClock.now() > giveUpAt) {
      const why = isUp
        ? `nothing listens on ${url.origin}`
        : `${ready!.href} gave ${reply.status ?? 'no answer'}`;
      throw new CannotRun(`The command was not ready after ${formatMs(startTimeoutMs)}: ${why}.`);
    }
    await setTimeout(POLL_MS);
  }
}

async function runBefore(script: string, env: NodeJS.ProcessEnv, hooks: Hooks): Promise<void> {
  hooks.onProgress?.('Running --before');
  const result = await runScript(script, env);
  if (result.code === 0) return;
  throw new CannotRun(
    `--before ${describeExit(result)}.${renderOutput(result.output, "--before's")}`,
  );
}

async function rehearse(
  service: ServiceProcess,
  inspector: Inspector,
  options: DrillOptions,
  hooks: DrillHooks,
): Promise<Omit<Observations, 'acknowledged' | 'notes'>> {
  const replies: Observations['replies'][number][] = [];
  let stage = 'Under load';
  const startedAt = systemClock.now();
  const { url } = options;
  const load =
    url &&
    new Load({ ...options, url }, (reply) => {
      const { outcome, status, body } = reply;
      replies.push({ outcome, status, hasErrors: hasGraphqlErrors(body), at: systemClock.now() });
      hooks.onReply?.(reply);
      hooks.onProgress?.(`${stage}: ${replies.length} requests`);
    });

  try {
    if (await settlesWithin(service.exited, options.warmUpMs)) {
      throw new CannotRun(
        `The command ${describeExit(service.exit!)} under load, before it was signalled.`,
      );
    }
    stage = 'SIGTERM sent, waiting for the exit';
    hooks.onProgress?.(stage);
    inspector.forgetEnded();
    // Between two requests to a quick route none is open, so the signal follows one at once.
    if (load) await settlesWithin(load.sendOne(), LOOPBACK_MS);
    const signalledAt = systemClock.now();
    const terminated = service.terminateWithin(options.graceMs);
    if (options.lagMs === 0) load?.stop();
    const noticed = load && setTimeout(options.lagMs).then(() => load?.stop());
    const readinessFell = options.ready && whenReadinessFalls(options.ready, service);

    const { exit, wasKilled } = await terminated;
    const exitedAt = systemClock.now();
    const server = options.ready ?? (url && new URL(url.origin));
    const leftServerBehind =
      !wasKilled && server !== undefined && (await probe(server)).status !== undefined;
    // A container ends with its first process.
    service.killAll();

    await noticed;
    if (load) await settlesWithin(load.onIdle(), LOOPBACK_MS);
    const readinessFellAt = await readinessFell;
    return {
      replies,
      startedAt,
      signalledAt,
      readinessFellAt,
      exitedAt,
      exit,
      wasKilled,
      leftServerBehind,
    };
  } finally {
    await load?.dispose();
  }
}

/** When the probe first answers "not ready". A closed port is no such answer. */
async function whenReadinessFalls(url: URL, service: ServiceProcess): Promise<number | undefined> {
  while (!service.exit) {
    const reply = await probe(url);
    if (reply.status !== undefined && !isReady(reply)) return systemClock.now();
    await setTimeout(POLL_MS);
  }
  return undefined;
}
