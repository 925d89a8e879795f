// Works out a container's environment variables from the manifest, and which of them `check` may pass on.
import { VARIABLE_PREFIX } from '../../core/settings.js';
import { fieldsAt, listAt, type Target } from './manifest.js';

/** A container's variables. A variable whose value is not in the manifest has the value `undefined`. */
export type Variables = ReadonlyMap<string, string | undefined>;

const TIME = /^\d+(\.\d+)? ?(ms|s|m|h)$/;

/** Builds the container's variables as the kubelet does: `envFrom` first, and then `env` in its order. */
export function variablesOf({ container, configMaps }: Target): Variables {
  const variables = new Map<string, string | undefined>();
  for (const source of listAt(container, 'envFrom')) {
    const data = configMaps.get(fieldsAt(source, 'configMapRef')?.name) ?? {};
    for (const [key, value] of Object.entries(data)) {
      variables.set(`${fieldsAt(source)?.prefix ?? ''}${key}`, String(value ?? ''));
    }
  }
  for (const entry of listAt(container, 'env')) {
    const { name, value, valueFrom } = fieldsAt(entry) ?? {};
    const reference = fieldsAt(valueFrom, 'configMapKeyRef');
    const referenced = configMaps.get(reference?.name)?.[String(reference?.key)];
    variables.set(
      String(name),
      valueFrom ? referenced?.toString() : expand(String(value ?? ''), variables),
    );
  }
  return variables;
}

/** The ConfigMaps of `envFrom` that are not in the file. */
export function absentConfigMapsOf({ container, configMaps }: Target): string[] {
  return listAt(container, 'envFrom').flatMap((source) => {
    const name = fieldsAt(source, 'configMapRef')?.name;
    return name === undefined || configMaps.has(name) ? [] : String(name);
  });
}

/** Replaces each `$(NAME)` with its value, as Kubernetes does. Gives `undefined` if any value is not known. */
export function expand(text: string, variables: Variables): string | undefined {
  let isKnown = true;
  const expanded = text.replace(/\$\$|\$\(([\w.-]+)\)/g, (match, name?: string) => {
    const value = name === undefined ? '$' : variables.get(name);
    isKnown &&= value !== undefined;
    return value ?? match;
  });
  return isKnown ? expanded : undefined;
}

/**
 * Whether a variable looks like a shutdown setting. `check` passes only those on to the application, since
 * any other variable could connect it to production.
 */
export function isShutdownSetting(name: string, value = ''): boolean {
  const isAboutShutdown = /SHUTDOWN|READINESS|GRACE|DRAIN|TERMINATION/i.test(name);
  return (
    name.startsWith(VARIABLE_PREFIX) ||
    TIME.test(value) ||
    (isAboutShutdown && /^[\w .,/]*$/.test(value))
  );
}
