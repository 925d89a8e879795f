// Fails the start-up, with a clear message, if the installed Nest is too old or its internals differ from
// what this library relies on.
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import type { Provider as NestProvider } from '@nestjs/common';
import { NestFactory, type ModulesContainer } from '@nestjs/core';
import { messageOf } from '../util/text.js';
import { Providers } from './providers.js';

/** `name` with its installed version, for a message. */
export function describePackage(name: string): string {
  try {
    const { version } = createRequire(resolve(process.argv[1] ?? 'main.js'))(
      `${name}/package.json`,
    );
    return `${name} ${version}`;
  } catch {
    return `${name} (version unknown)`;
  }
}

const unsupported = (nest: string, why: string): Error =>
  new Error(`ShutdownModule does not support ${nest}: ${why}. It supports Nest 10.4 to 12.`);

/**
 * The version of the Nest that is loaded, which need not be the copy nearest to the main script. In a bundled
 * application there is no version to read.
 */
function loadedVersion(): string | undefined {
  try {
    const load = createRequire(process.execPath);
    const files = Object.keys(load.cache).filter((path) => path.endsWith('nest-factory.js'));
    const file = files.find((path) => load.cache[path]!.exports.NestFactory === NestFactory);
    return file && load(join(file, '../package.json')).version;
  } catch {
    return undefined;
  }
}

/** Throws if Nest is older than 10.4. */
export function refuseOldNest(): void {
  const version = loadedVersion();
  if (version && version.localeCompare('10.4', 'en', { numeric: true }) < 0) {
    throw unsupported(`@nestjs/core ${version}`, 'it is too old');
  }
}

/**
 * Runs code that patches or reads Nest's internals. If the code throws, the internals are not what we expect,
 * and the start-up fails with an error that says this Nest is unsupported.
 */
export function usingInternals(action: () => void): void {
  try {
    action();
  } catch (error) {
    throw unsupported(describePackage('@nestjs/core'), messageOf(error));
  }
}

const DEPENDENCY = 'ShutdownModule self-check: dependency';
const DEPENDENT = 'ShutdownModule self-check: dependent';

/** Two providers of our module, one of which injects the other, for `checkScan()` to find. */
export const SELF_CHECK_PROVIDERS: NestProvider[] = [
  { provide: DEPENDENCY, useFactory: () => ({}) },
  { provide: DEPENDENT, useFactory: () => ({}), inject: [DEPENDENCY] },
];

/**
 * Throws unless `Providers` finds the two self-check providers, and sees that one injects the other. Without
 * this check, if Nest renamed a field that the scan reads, no hook would run and the shutdown would seem
 * clean.
 */
export function checkScan(modules: ModulesContainer): void {
  const ours = [...modules].filter(([, { providers }]) => providers.has(DEPENDENT)).slice(0, 1);
  const providers = new Providers({ getModules: () => new Map(ours) as ModulesContainer });
  const found = new Map(providers.scan().map(({ token, instance }) => [token, instance]));
  const [dependency, dependent] = [found.get(DEPENDENCY), found.get(DEPENDENT)];
  if (!dependency || !dependent) throw new Error('the providers that it has built cannot be found');
  const injected = providers
    .dependenciesOf(dependent)
    .flatMap((by) => providers.dependenciesOf(by));
  if (!injected.includes(dependency)) throw new Error('what its providers inject cannot be found');
}
