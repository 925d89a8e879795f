import { CannotRun } from './cannot-run.js';
import { Inspector } from './inspector.js';
import { ServiceProcess } from './service-process.js';

export interface Hooks {
  onProgress?(text: string): void;
}

/** Starts the user's command for `use`. No process or file outlives that, and an error gets its output. */
export async function withService<T>(
  command: readonly string[],
  env: NodeJS.ProcessEnv,
  use: (service: ServiceProcess, inspector: Inspector) => Promise<T>,
): Promise<T> {
  const inspector = new Inspector();
  let service: ServiceProcess | undefined;
  try {
    service = await ServiceProcess.start(command, inspector.addTo(env));
    return await use(service, inspector).finally(() => service!.dispose());
  } catch (error) {
    throw error instanceof CannotRun ? new CannotRun(error.message, service?.output) : error;
  } finally {
    inspector.dispose();
  }
}
