import { cpSync } from 'node:fs';
import { join } from 'node:path';

/** Copies the built package into the folder's `node_modules`, where it loads that folder's Nest. */
export function copyPackageInto(folder) {
  for (const part of ['package.json', 'dist']) {
    cpSync(part, join(folder, 'node_modules/nestjs-predestroy', part), { recursive: true });
  }
}
