import { createRequire } from 'node:module';
import { resolve } from 'node:path';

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

/** The first of `methods` that `target` lacks. */
export function missingMethod(target: unknown, methods: readonly string[]): string | undefined {
  return methods.find((name) => typeof (target as Record<string, unknown>)?.[name] !== 'function');
}

/** Fails the start-up unless Nest's `what` has these methods: without them work would be lost. */
export function requireMethods(what: string, target: unknown, methods: readonly string[]): void {
  const missing = missingMethod(target, methods);
  if (missing === undefined) return;
  throw new Error(
    `ShutdownModule does not support ${describePackage('@nestjs/core')}: its ${what} has no ` +
      `${missing}(). Use Nest ^11.1.4 or ^12, or upgrade nestjs-predestroy.`,
  );
}
