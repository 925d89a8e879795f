import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import type { Provider as NestProvider } from '@nestjs/common';
import { NestFactory, type ModulesContainer } from '@nestjs/core';
import { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { missingMethod } from '../util/shape.js';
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

function unsupported(why: string, nest = describePackage('@nestjs/core')): never {
  throw new Error(
    `ShutdownModule does not support ${nest}: ${why}. It supports Nest 10.4 to 12. ` +
      'Upgrade Nest or nestjs-predestroy.',
  );
}

/**
 * Throws if the Nest that is loaded is older than 10.4. It is looked up among the loaded files, since
 * another copy may be installed nearer to the main script. A bundle has no version to read.
 */
export function refuseOldNest(): void {
  const load = createRequire(resolve('main.js'));
  const file = Object.keys(load.cache).find(
    (path) =>
      path.endsWith('nest-factory.js') && load.cache[path]!.exports.NestFactory === NestFactory,
  );
  const version: string | undefined = file && load(join(file, '../package.json')).version;
  if (version && version.localeCompare('10.4', 'en', { numeric: true }) < 0) {
    unsupported('it is too old', `@nestjs/core ${version}`);
  }
}

/** Fails the start-up unless Nest's `what` has these methods: without them work would be lost. */
export function requireMethods(what: string, target: unknown, methods: readonly string[]): void {
  const missing = missingMethod(target, methods);
  if (missing !== undefined) unsupported(`its ${what} has no ${missing}()`);
}

const DEPENDENCY = 'ShutdownModule self-check: dependency';
const DEPENDENT = 'ShutdownModule self-check: dependent';

/** Two providers of our module, one of which injects the other, for `checkScan()` to find. */
export const SELF_CHECK_PROVIDERS: NestProvider[] = [
  { provide: DEPENDENCY, useFactory: () => ({}) },
  { provide: DEPENDENT, useFactory: () => ({}), inject: [DEPENDENCY] },
];

/** If Nest renamed a field that the scan reads, no hook would run, and all would seem clean. */
export function checkScan(modules: ModulesContainer): void {
  requireMethods('InstanceWrapper', InstanceWrapper.prototype, [
    'getCtorMetadata',
    'getPropertiesMetadata',
    'getStaticTransientInstances',
    'isDependencyTreeStatic',
  ]);
  const ours = [...modules].filter(([, { providers }]) => providers.has(DEPENDENT)).slice(0, 1);
  const providers = new Providers(new Map(ours) as ModulesContainer);
  const found = new Map(providers.scan().map(({ token, instance }) => [token, instance]));
  const [dependency, dependent] = [found.get(DEPENDENCY), found.get(DEPENDENT)];
  if (!dependency || !dependent) unsupported('the providers that it has built cannot be found');
  const injected = providers
    .dependenciesOf(dependent)
    .flatMap((by) => providers.dependenciesOf(by));
  if (!injected.includes(dependency)) unsupported('what its providers inject cannot be found');
}
