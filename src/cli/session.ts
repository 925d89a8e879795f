import { CannotRun } from './cannot-run.js';
import { InspectionReader } from './inspection-reader.js';
import { ServiceProcess } from './service-process.js';

/** Shows a line of progress, which replaces the previous one. Does nothing if stderr is no terminal. */
export function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\u001b[K${text}`);
}

/**
 * Starts the user's command and calls `use`. Afterwards the command's processes are killed, and the
 * inspection file is removed. A `CannotRun` error is rethrown with the command's output.
 */
export async function withService<T>(
  command: readonly string[],
  env: NodeJS.ProcessEnv,
  use: (service: ServiceProcess, inspection: InspectionReader) => Promise<T>,
): Promise<T> {
  const inspection = new InspectionReader();
  let service: ServiceProcess | undefined;
  try {
    showProgress('Waiting for the command to get ready');
    service = await ServiceProcess.start(command, inspection.addTo(env));
    return await use(service, inspection).finally(() => service!.dispose());
  } catch (error) {
    throw error instanceof CannotRun ? new CannotRun(error.message, service?.output) : error;
  } finally {
    showProgress('');
    inspection.dispose();
  }
}
