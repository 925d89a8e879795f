import type { UndeclaredWork } from '../../calls/undeclared-work.js';
import type { Log } from '../../core/log.js';
import type { Settings } from '../../core/settings.js';
import type { Kit } from '../../integrations/integration.js';
import type { ProcessListeners } from '../../process/process-listeners.js';

/** The parts of one application that the inspector looks at. */
export interface Inspected {
  readonly settings: Settings;
  readonly log: Log;
  readonly undeclared: UndeclaredWork;
  readonly processListeners: ProcessListeners;
  /** One for each integration. */
  readonly kits: readonly Kit[];
}
