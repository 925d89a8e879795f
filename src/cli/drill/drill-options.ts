import { METHODS, validateHeaderName, validateHeaderValue } from 'node:http';
import { isIPv4 } from 'node:net';
import { parseArgs } from 'node:util';
import * as checks from '../../util/option-checks.js';
import { parseJson } from '../../util/text.js';
import { COMMON_FLAGS, COMMON_USAGE, commonOptions, type CommonOptions } from '../arguments.js';
import { fillInNumber, type LoadOptions } from './load.js';

export interface DrillOptions extends CommonOptions, Omit<LoadOptions, 'url'> {
  /** Where the load goes. With no URL, the command is taken for a worker, and gets no load. */
  readonly url?: URL;
  readonly before?: string;
  readonly verify?: string;
  readonly ready?: URL;
  readonly warmUpMs: number;
  readonly lagMs: number;
  /**
   * Set if there is a `--url`, and neither `--lag` nor `--verify`. The drill then rehearses a deploy in Kubernetes, and
   * ShutdownModule uses the defaults that it has in a pod.
   */
  readonly isAsInPod: boolean;
  /** Set for `--verify` with no lag. Short tasks would end during a readiness delay even if nothing awaited them. */
  readonly skipsDelay: boolean;
  readonly graceMs: number;
}

export const DRILL_USAGE = `Usage: nestjs-predestroy drill [--url <url>] [options] -- <command> [args...]

Starts the command for real, puts it under keep-alive load, sends it SIGTERM while a
request is open, and goes on sending like a load balancer that notices late. It works
on any HTTP service. With no --url it drills a worker that has ShutdownModule.

  --url <url>             where the load goes; loopback only
  --ready <path or url>   the readiness probe (default: wait for the port to open)
  --method <method>       default: GET, or POST with --body
  --body <text>           sent as application/json if it is JSON
  --header <name: value>  may be repeated
  --rate <number>         requests a second (default: 50)
  --warm-up <time>        time before the signal (default: 1s)
  --lag <time>            load after the signal (default: 1s, and ShutdownModule has the
                          default readinessDelay of a Kubernetes pod; with --verify, 0
                          and no readinessDelay, which would hide lost work)
  --grace <time>          from SIGTERM to SIGKILL (default: 30s)
  --before <script>       a shell command that runs once the application is ready, such as
                          one that adds jobs; --warm-up counts from its end
  --verify <script>       a shell command that checks the work after the exit; it is given
                          the number of 2xx answers in $DRILL_ACKNOWLEDGED
${COMMON_USAGE}

{n} in the URL, a header or the body is the request's number, from 1.
A time is like 500ms or 30s; a bare number above 120 is milliseconds.
Exit code: 0 if nothing was lost, 1 if something was or no request did any work, 2 if
the drill could not run.

Example:
  nestjs-predestroy drill --url http://127.0.0.1:3000/ -- node dist/main.js`;

const FLAGS = {
  url: { type: 'string' },
  ready: { type: 'string' },
  method: { type: 'string', short: 'X' },
  body: { type: 'string', short: 'd' },
  header: { type: 'string', short: 'H', multiple: true },
  rate: { type: 'string', default: '50' },
  'warm-up': { type: 'string', default: '1s' },
  lag: { type: 'string' },
  grace: { type: 'string', default: '30s' },
  before: { type: 'string' },
  verify: { type: 'string' },
  ...COMMON_FLAGS,
} as const;

/** If an argument is invalid, throws an error that names the flag. */
export function parseDrillOptions(args: readonly string[]): DrillOptions | 'help' {
  const { values, positionals } = parseArgs({
    args: [...args],
    options: FLAGS,
    allowPositionals: true,
  });
  if (values.help) return 'help';
  const url = values.url === undefined ? undefined : loopbackUrl('--url', values.url);
  const common = commonOptions(values, positionals);
  const ofLoad = (['method', 'body', 'header'] as const).find((flag) => values[flag] !== undefined);
  if (!url && ofLoad) throw new Error(`--${ofLoad} needs --url.`);

  const { body } = values;
  const method = values.method?.toUpperCase() ?? (body === undefined ? 'GET' : 'POST');
  if (!METHODS.includes(method)) checks.refuse('--method', 'an HTTP method', values.method);
  const headers = parseHeaders(values.header ?? []);
  if (body !== undefined && parseJson(fillInNumber(body, 1)) !== undefined)
    headers['content-type'] ??= ['application/json'];

  const lagMs = checks.duration(values.lag ?? (values.verify ? 0 : '1s'), '--lag');
  return {
    ...common,
    url,
    before: values.before === undefined ? undefined : checks.text(values.before, '--before'),
    verify: values.verify === undefined ? undefined : checks.text(values.verify, '--verify'),
    ready:
      values.ready === undefined ? undefined : loopbackUrl('--ready', values.ready, url?.origin),
    method,
    headers,
    body,
    rate: checks.integer(1, 10_000)(values.rate, '--rate'),
    warmUpMs: checks.positiveDuration(values['warm-up'], '--warm-up'),
    lagMs,
    isAsInPod: url !== undefined && values.lag === undefined && !values.verify,
    skipsDelay: Boolean(values.verify) && lagMs === 0,
    graceMs: checks.longDuration(values.grace, '--grace'),
  };
}

function loopbackUrl(flag: string, text: string | undefined, base?: string): URL {
  // As with curl, the scheme may be left out: `localhost:3000/orders`.
  const full = /^[^/]+:\d+(\/|$)/.test(text ?? '') ? `http://${text}` : (text ?? '');
  const url = URL.canParse(full, base) ? new URL(full, base) : undefined;
  if (!url || !/^https?:$/.test(url.protocol)) {
    checks.refuse(flag, 'a URL such as http://127.0.0.1:3000/orders', text);
  }
  const { hostname } = url;
  const isLoopback = isIPv4(hostname)
    ? hostname.startsWith('127.')
    : ['localhost', '[::1]'].includes(hostname);
  return isLoopback
    ? url
    : checks.refuse(flag, 'on loopback (127.0.0.1, localhost or [::1])', text);
}

function parseHeaders(lines: readonly string[]): Record<string, string[]> {
  const headers: Record<string, string[]> = Object.create(null);
  for (const line of lines) {
    const [, name = '', value = ''] = /^\s*([^:]*?)\s*:(.*)$/s.exec(line) ?? [];
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value);
    } catch {
      checks.refuse('--header', "one line like 'Name: value'", line);
    }
    (headers[name.toLowerCase()] ??= []).push(value.trim());
  }
  return headers;
}
