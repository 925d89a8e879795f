// Tells the requests of a load balancer's users from its health checks, which go on until the exit.
import type { ServerResponse } from 'node:http';
import type { Traffic } from '../core/traffic.js';
import { requestNameOf } from '../http/orphans.js';
import type { Request, Response } from '../http/responses.js';

/** The kubelet, and the checks of AWS, Google Cloud, Envoy, Azure Front Door and Consul. */
const CHECKER = /kube-probe|health.?(check|probe)|(Google|Envoy\/)HC/i;

/**
 * Counts a request as traffic, unless its `User-Agent` is a health checker's, or it is answered with 503. That is
 * how any readiness route answers during a shutdown, and any other such request has been refused anyway.
 */
export function noteTraffic(traffic: Traffic, request: Request, response: Response): void {
  const end = traffic.arrive(CHECKER.test(request.headers['user-agent'] ?? ''));
  (response as ServerResponse).once('close', () =>
    end(response.statusCode === 503 ? undefined : requestNameOf(response)),
  );
}
