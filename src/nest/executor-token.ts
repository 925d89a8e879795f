import type { ModulesContainer } from '@nestjs/core';
import { text } from '../engine/option-checks.js';
import { show } from '../engine/text.js';

const PREFIX = 'TaskExecutor:';

/** The injection token of the executor that `ExecutorModule` registers under this name. */
export function getExecutorToken(name: string): string {
  return PREFIX + text(name, 'The name of an executor');
}

function nameIn(token: unknown): string | undefined {
  return typeof token === 'string' && token.startsWith(PREFIX)
    ? token.slice(PREFIX.length)
    : undefined;
}

function registeredNames(modules: ModulesContainer): string[] {
  return [...modules.values()]
    .filter(({ name }) => name === 'ExecutorModule')
    .flatMap(({ providers }) => [...providers.keys()].flatMap((token) => nameIn(token) ?? []));
}

/** @internal */
export function assertUniqueExecutors(modules: ModulesContainer): void {
  const duplicate = registeredNames(modules).find((name, at, names) => names.indexOf(name) < at);
  if (duplicate === undefined) return;
  throw new Error(
    `ExecutorModule: name must be unique, but got ${show(duplicate)} twice. ` +
      'An executor is global: register it once, and inject it anywhere.',
  );
}

/** @internal A better error than Nest's, if that is about an executor that nobody registered. */
export function explainUnknownExecutor(error: unknown, modules: ModulesContainer): unknown {
  const { type, context } = (error ?? {}) as { type?: unknown; context?: { name?: unknown } };
  const name = nameIn(context?.name);
  if (name === undefined) return error;
  const known = registeredNames(modules).map(show).join(', ') || 'there is none';
  return new Error(
    `@InjectExecutor() in ${String(type)}: name must be that of a registered executor (${known}), ` +
      `but got ${show(name)}. Import ExecutorModule.register({ name: ${show(name)} }).`,
    { cause: error },
  );
}
