// Keeps a process to one copy of this library. Two different versions are an error. If the ESM and the
// CommonJS build of one version are both loaded, both export the values of the build that was loaded first.
import { NestApplicationContext } from '@nestjs/core';
import { refuseOldNest } from '../nest-compat/self-check.js';

// The package loads this file first, before any code that an old Nest would break.
refuseOldNest();

export const VERSION = '0.5.0';

interface Loaded {
  readonly version: string;
  /** The library's exports for each copy of Nest in the process, by that copy's `NestApplicationContext`. */
  readonly exports: WeakMap<object, unknown>;
}

const LOADED = Symbol.for('nestjs-predestroy');

const holder = globalThis as { [LOADED]?: Loaded };

const loaded = (holder[LOADED] ??= { version: VERSION, exports: new WeakMap() });
if (loaded.version !== VERSION) {
  throw new Error(
    `nestjs-predestroy ${loaded.version} and ${VERSION} are both loaded, and one process can have only one ` +
      'shutdown. Install one version: `npm ls nestjs-predestroy` shows what brings each.',
  );
}

/** Whether this build, ESM or CommonJS, is the first of the two to be loaded for this copy of Nest. */
export const isFirstCopy = !loaded.exports.has(NestApplicationContext);

/**
 * Returns the exports of the build that was loaded first, so that injection tokens and `instanceof` work
 * across both builds. The entry point that scripts/build.js generates calls this.
 */
export function firstCopyOf<T>(exports: T): T {
  if (isFirstCopy) loaded.exports.set(NestApplicationContext, exports);
  return loaded.exports.get(NestApplicationContext) as T;
}
