import type { Extension, ExtensionFactory, Host } from '../nest/extension.js';
import type { ServingApplication } from '../nest/internals/application.js';
import type { Provider } from '../nest/internals/providers.js';
import { describePackage, missingMethod } from '../nest/internals/shape.js';
import type { IntegrationName } from '../nest/options.js';

/** Whether `target` has these methods. If not, the user is told that the package is not drained. */
export type Knows = (target: unknown, ...methods: string[]) => boolean;

export interface Integration {
  onProvider?(provider: Provider): void;
  onApplication?(app: ServingApplication): void;
  onReady?(): void;
}

/** A package that is found by its class names, and so is never imported. */
export function integration(
  option: IntegrationName,
  packageName: string,
  create: (host: Host, knows: Knows) => Integration,
): ExtensionFactory {
  return (host): Extension => {
    const knows: Knows = (target, ...methods) => {
      const missing = missingMethod(target, methods);
      if (missing === undefined) return true;
      host.log.warn(
        `${describePackage(packageName)} has a shape that nestjs-predestroy does not know (no ` +
          `${missing}()), so its work may be cut off at shutdown. Upgrade nestjs-predestroy, or drain ` +
          `it with ShutdownService.addSource() and set integrations: { ${option}: false }.`,
      );
      return false;
    };
    // The options are known only once the providers have been built.
    let created: Integration | undefined;
    const get = (): Integration =>
      (created ??= host.settings.integrations?.[option] === false ? {} : create(host, knows));
    return {
      onProviders(providers) {
        const { onProvider } = get();
        if (onProvider) providers.forEach(onProvider);
      },
      onApplication: (app) => get().onApplication?.(app),
      onReady: () => get().onReady?.(),
    };
  };
}

/** Whether the instance's class, or one above it, has this name. */
export function isA(instance: object, className: string): boolean {
  const prototype: object | null = Object.getPrototypeOf(instance);
  return (
    prototype !== null && (prototype.constructor?.name === className || isA(prototype, className))
  );
}

/** Whether this is the provider of that class which that module of a package brings. */
export function provides(provider: Provider, moduleName: string, className: string): boolean {
  return provider.moduleName === moduleName && isA(provider.instance, className);
}

/** `target` with a few properties replaced, to hand to a package in its place. */
export function standIn<T extends object>(target: T, replaced: Partial<T>): T {
  return Object.create(target, Object.getOwnPropertyDescriptors(replaced));
}
