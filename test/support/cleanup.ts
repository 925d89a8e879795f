import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const cleanups: (() => unknown)[] = [];

/** Runs `cleanup` when the current test ends, whether it passed or not; the latest first. */
export function afterTest(cleanup: () => unknown) {
  cleanups.push(cleanup);
}

export async function runCleanups() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

/** A folder that is removed when the current test ends. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'predestroy-'));
  afterTest(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
