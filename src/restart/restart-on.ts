import type { AppRun } from '../core/app-run.js';
import { watchFiles, type FileWatch } from './file-watch.js';

/** Implements the `restartOn` option: when a watched file changes, the application shuts down for a restart. */
export function restartOnChange(watch: FileWatch, run: AppRun): Promise<void> {
  const restart = (file: string): void =>
    run.exit({ kind: 'restart', detail: `${file} has changed` });
  return run.once(watchFiles, () => watchFiles(watch, run.stopping, restart));
}
