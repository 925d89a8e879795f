import { expect, test } from '@jest/globals';
import { checkModuleOptions } from '../../src/module/options.js';
import { readTarget } from '../../src/cli/check/manifest.js';
import { judgePod } from '../../src/cli/check/pod-rules.js';
import { podOf } from '../../src/cli/check/pod.js';

test("the check finds nothing in the sample's manifest", async () => {
  const pod = podOf(await readTarget('sample/kubernetes/deployment.yaml', undefined), {});
  const { timeout, readinessDelay } = checkModuleOptions({
    timeout: pod.env.PREDESTROY_TIMEOUT,
    readinessDelay: pod.env.PREDESTROY_READINESS_DELAY,
  });

  expect([timeout, readinessDelay]).toEqual([25_000, 5000]);
  const plan = { timeoutMs: timeout, readinessDelayMs: readinessDelay };
  expect(judgePod(pod, { plan, isListening: true })).toEqual([]);
});
