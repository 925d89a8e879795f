import { watchFiles } from '../process/file-watch.js';
import type { Extension, Host } from './extension.js';

/** The `restartOn` option. */
export function restartOnChange(host: Host): Extension {
  let watching: Promise<void> | undefined;
  return {
    onOptions() {
      const { restartOn } = host.settings;
      if (!restartOn) return;
      return (watching ??= watchFiles(restartOn, host.stopping, (file) =>
        host.exit({ kind: 'restart', detail: `${file} has changed` }),
      ));
    },
  };
}
