import { setTimeout } from 'node:timers/promises';
import { AS_ON_PLATFORM } from '../../process/platform.js';
import { settlesWithin, systemClock } from '../../util/clock.js';
import { CannotRun } from '../cannot-run.js';
import { renderOutput } from '../findings.js';
import type { InspectionReader } from '../inspection-reader.js';
import { acceptsConnections, hasGraphqlErrors, isReady, probe, type Reply } from '../requests.js';
import { describeExit, POLL_MS, type ServiceProcess } from '../service-process.js';
import { showProgress, withService } from '../session.js';
import type { DrillOptions } from './drill-options.js';
import { Load } from './load.js';
import { runScript } from './script.js';
import { judge, type DrillResult, type Observations, type TimedReply } from './verdict.js';

/**
 * How long the drill waits for a request to be written, and for the last responses to arrive after the exit.
 */
const LOOPBACK_MS = 1000;
/** Switches off what a shutdown waits for whether or not it has work. */
const NO_DELAYS = { PREDESTROY_READINESS_DELAY: '0', PREDESTROY_HTTP_IDLE_GRACE: '0' };

export interface DrillHooks {
  readonly env?: NodeJS.ProcessEnv;
  onReply?(reply: Reply): void;
}

/**
 * Rehearses one shutdown of the command, and leaves no process behind. Throws `CannotRun` if the drill cannot
 * be run.
 */
export async function drill(options: DrillOptions, hooks: DrillHooks = {}): Promise<DrillResult> {
  for (const url of [options.url, options.ready]) {
    if (!url || !(await acceptsConnections(url))) continue;
    throw new CannotRun(
      `${url.origin} already answers, before the command has started. Stop what runs there: ` +
        'the drill puts load only on a service that it has started itself.',
    );
  }
  const env = hooks.env ?? process.env;
  const serviceEnv = {
    ...env,
    [AS_ON_PLATFORM]: options.isAsInPod ? 'Kubernetes' : undefined,
    ...(options.skipsDelay && NO_DELAYS),
  };
  return withService(options.command, serviceEnv, async (service, inspection) => {
    const { url = options.ready, before, verify } = options;
    if (url) await untilReady(service, { ...options, url });
    else await inspection.untilReady(service, options.startTimeoutMs);
    if (before) await runBefore(before, env);
    const seen = await rehearse(service, inspection, options, hooks);
    await service.dispose();
    const acknowledged = seen.replies.filter(({ status }) => status && status < 300).length;
    const verifyEnv = { ...env, DRILL_ACKNOWLEDGED: String(acknowledged) };
    const verification = verify ? await runScript(verify, verifyEnv) : null;
    const report = inspection.report ?? null;
    return judge(options, seen, { acknowledged, verification, report, output: service.output });
  });
}

export async function untilReady(
  service: ServiceProcess,
  { url, ready, startTimeoutMs }: Pick<DrillOptions, 'ready' | 'startTimeoutMs'> & { url: URL },
): Promise<void> {
  await service.untilReady(startTimeoutMs, async () => {
    const reply = ready && (await probe(ready));
    if (reply && !isReady(reply)) return `${ready.href} gave ${reply.status ?? 'no answer'}.`;
    return (await acceptsConnections(url)) ? undefined : `nothing listens on ${url.origin}.`;
  });
}

async function runBefore(script: string, env: NodeJS.ProcessEnv): Promise<void> {
  showProgress('Running --before');
  const result = await runScript(script, env);
  if (result.code === 0) return;
  throw new CannotRun(
    `--before ${describeExit(result)}.${renderOutput(result.output, "--before's")}`,
  );
}

/** Puts the ready service under load, sends it SIGTERM, and records what happens until it has exited. */
async function rehearse(
  service: ServiceProcess,
  inspection: InspectionReader,
  options: DrillOptions,
  hooks: DrillHooks,
): Promise<Observations> {
  // Here `atMs` is a reading of the clock. It is made relative to the signal at the end.
  const replies: TimedReply[] = [];
  const startedAt = systemClock.now();
  const onReply = (reply: Reply): void => {
    const { outcome, status, body } = reply;
    replies.push({ outcome, status, hasErrors: hasGraphqlErrors(body), atMs: systemClock.now() });
    hooks.onReply?.(reply);
  };
  const { url } = options;
  const load = url && new Load({ ...options, url }, onReply);

  try {
    showProgress('Warming up');
    if (await settlesWithin(service.exited, options.warmUpMs)) {
      throw new CannotRun(
        `The command ${describeExit(service.exit!)} under load, before it was signalled.`,
      );
    }
    showProgress('SIGTERM sent, waiting for the exit');
    inspection.forgetEnded();
    // The signal should arrive while a request is open. A quick route has none open between two requests, so
    // one more request is written just before the signal.
    if (load) await settlesWithin(load.sendOne(), LOOPBACK_MS);
    const signalledAt = systemClock.now();
    const since = (at: number): number => Math.floor(at - signalledAt);
    const terminated = service.terminateWithin(options.graceMs);
    if (options.lagMs === 0) load?.stop();
    const lagOver = load && setTimeout(options.lagMs).then(() => load?.stop());
    // With no delay the port closes at once, so there is no time to see readiness fall.
    const readinessFell =
      options.ready && !options.skipsDelay ? whenReadinessFalls(options.ready, service) : undefined;

    const { exit, wasKilled } = await terminated;
    const afterMs = since(systemClock.now());
    const server = options.ready ?? (url && new URL(url.origin));
    const leftServerBehind =
      !wasKilled && server !== undefined && (await probe(server)).status !== undefined;
    // A container ends when its first process does, so the processes that are left are killed.
    service.killAll();

    await lagOver;
    if (load) await settlesWithin(load.onIdle(), LOOPBACK_MS);
    // What is unanswered by now counts as cut.
    await load?.dispose();
    const readinessFellAt = await readinessFell;
    return {
      replies: replies.map((reply) => ({ ...reply, atMs: since(reply.atMs) })),
      startedMs: since(startedAt),
      readinessFellMs: readinessFellAt && since(readinessFellAt),
      exit: { ...exit, afterMs, killed: wasKilled },
      leftServerBehind,
    };
  } finally {
    await load?.dispose();
  }
}

/** Gives the time at which the probe first answers "not ready", if it does. A closed port is no such answer. */
async function whenReadinessFalls(url: URL, service: ServiceProcess): Promise<number | null> {
  while (!service.exit) {
    const reply = await probe(url);
    if (reply.status !== undefined && !isReady(reply)) return systemClock.now();
    await setTimeout(POLL_MS);
  }
  return null;
}
