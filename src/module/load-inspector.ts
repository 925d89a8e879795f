import { createRequire } from 'node:module';
import type { Inspected } from '../cli/preload/inspected.js';
import type { Inspector } from '../cli/preload/inspector.js';
import { PRELOAD_FILE } from '../process/platform.js';

/**
 * Returns an inspector if the `check` or `drill` command has started the process. The inspector's code is not
 * part of this bundle: the command names its own preload file in the environment. Node has usually loaded
 * that file by now, but not if a start script has replaced NODE_OPTIONS.
 */
export function loadInspector(application: Inspected): Inspector | undefined {
  const file = process.env[PRELOAD_FILE];
  if (!file || application.settings.isTesting) return undefined;
  return new (createRequire(file)(file).Inspector)(application);
}
