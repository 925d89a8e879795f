// The option `readinessPath`: the application's own readiness route answers 503 once a shutdown has begun.
import type { ServerResponse } from 'node:http';
import type { AppRun } from '../core/app-run.js';
import type { Request, Response } from '../http/responses.js';
import { isHttp } from '../nest-compat/application.js';
import { refuse, type Check } from '../util/option-checks.js';
import { show } from '../util/text.js';
import { hasRoute } from './has-route.js';

/** Gives the path one leading slash, and removes trailing slashes and the query string. */
const cleanPath = (path: string): string => `/${path.split('?', 1)[0]!.replace(/^\/+|\/+$/g, '')}`;

/** Checks the option `readinessPath`. */
export const routePath: Check<string> = (value, name) =>
  typeof value === 'string' && /^(?!\w+:\/\/)[^\s'"`\p{Pi}\p{Pf}]+$/u.test(value.trim())
    ? cleanPath(value.trim())
    : refuse(name, 'the path of a route, such as /health, with no quotes around it', value);

/**
 * Warns if no route has `readinessPath`. The probe then requests some other path, which keeps reporting
 * "ready" during a shutdown.
 */
export function warnOfUnknownPath({ apps, settings, log }: AppRun): void {
  const path = settings.given.readinessPath;
  const serving = [...apps].filter(isHttp);
  if (!path || serving.length === 0 || serving.some((app) => hasRoute(app, path))) return;
  log.warnOnce(
    `readinessPath is ${show(path)}, but no GET route has that path. Give the path that your ` +
      'readiness probe asks for, with any global prefix and version.',
  );
}

/** During a shutdown: answers a probe of `readinessPath` with 503. Returns whether it has answered. */
export function answerReadinessProbe(run: AppRun, request: Request, response: Response): boolean {
  const path = run.settings.given.readinessPath;
  // A request with any other method may bring work, so it still goes to the application.
  const isProbe = request.method === 'GET' || request.method === 'HEAD';
  if (!path || !isProbe || cleanPath(request.url!) !== path) return false;
  request.resume();
  (response as ServerResponse)
    .writeHead(503, { 'Content-Type': 'application/json', 'Cache-Control': 'no-store' })
    .end(JSON.stringify({ state: run.state }));
  return true;
}
