import { constants, writeFileSync } from 'node:fs';
import type { ShutdownReport } from './report.js';
import { findingsOf, summarize } from './verdict.js';

/** Kubernetes keeps no more than this of a termination message. */
const MAX_BYTES = 4096;

// Without O_NONBLOCK, a named pipe that nobody reads would block the exit.
const FLAGS = constants.O_WRONLY | constants.O_TRUNC | constants.O_NONBLOCK;

/** Leaves the summary where `kubectl describe pod` shows it. Throws if the file is not writable. */
export function writeTerminationLog(path: string, report: ShutdownReport): void {
  const findings = findingsOf(report).map(({ message }) => message);
  const text = [summarize(report), ...findings, ''].join('\n');
  const bytes = new Uint8Array(MAX_BYTES);
  const { written } = new TextEncoder().encodeInto(text, bytes);
  // Under /dev the kubelet mounts the file. If the mount is missing, nobody would read the file, so it is not
  // created.
  const flag = FLAGS | (path.startsWith('/dev/') ? 0 : constants.O_CREAT);
  writeFileSync(path, bytes.subarray(0, written), { flag: flag as unknown as string });
}
