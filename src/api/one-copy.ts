import { NestApplicationContext } from '@nestjs/core';

export const VERSION = '0.3.0';

interface Loaded {
  readonly version: string;
  /** The public names, for each copy of Nest in the process. */
  readonly exports: WeakMap<object, unknown>;
}

const LOADED = Symbol.for('nestjs-predestroy');
/** Version 0.1.0 does not say who it is, but looks for this on Nest's class as it loads. */
const LINKS = Symbol.for('nestjs-predestroy.links');

const holder = globalThis as { [LOADED]?: Loaded };

function conflict(other: string): never {
  throw new Error(
    `nestjs-predestroy ${other} and ${VERSION} are both loaded, and one process can have only one ` +
      'shutdown. Install one version: `npm ls nestjs-predestroy` shows what brings each.',
  );
}

const loaded = (holder[LOADED] ??= { version: VERSION, exports: new WeakMap() });
if (loaded.version !== VERSION) conflict(loaded.version);

/** Whether this is the first build to be loaded, of the `import` and the `require` one. */
export const isFirstCopy = !loaded.exports.has(NestApplicationContext);

if (isFirstCopy) {
  if (Object.getOwnPropertyDescriptor(NestApplicationContext, LINKS)?.value) conflict('0.1.0');
  Object.defineProperty(NestApplicationContext, LINKS, {
    get: () => conflict('0.1.0'),
    configurable: true,
  });
}

/** The public names of the first build, so that tokens and `instanceof` hold between the two. */
export function firstCopyOf<T>(exports: T): T {
  if (isFirstCopy) loaded.exports.set(NestApplicationContext, exports);
  return loaded.exports.get(NestApplicationContext) as T;
}
