import { NestApplicationContext } from '@nestjs/core';
import { refuseOldNest } from '../nest-compat/self-check.js';

// The package loads this file first, before any code that an old Nest would break.
refuseOldNest();

export const VERSION = '0.4.0';

interface Loaded {
  readonly version: string;
  /** The public names, for each copy of Nest in the process. */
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

/** Whether this is the first build to be loaded, of the `import` and the `require` one. */
export const isFirstCopy = !loaded.exports.has(NestApplicationContext);

/** The public names of the first build, so that tokens and `instanceof` hold between the two. */
export function firstCopyOf<T>(exports: T): T {
  if (isFirstCopy) loaded.exports.set(NestApplicationContext, exports);
  return loaded.exports.get(NestApplicationContext) as T;
}
