import type { Run } from '../core/run.js';
import { watchFiles, type FileWatch } from './file-watch.js';

/** The `restartOn` option. */
export function restartOnChange(watch: FileWatch, run: Run): Promise<void> {
  const restart = (file: string): void =>
    run.exit({ kind: 'restart', detail: `${file} has changed` });
  return run.once(watchFiles, () => watchFiles(watch, run.stopping, restart));
}
