import { VARIABLE_PREFIX } from '../../core/settings.js';
import { fieldsAt, listAt, type Target } from './manifest.js';

/** A container's variables. One whose value cannot be read from the manifest is there as `undefined`. */
export type Variables = ReadonlyMap<string, string | undefined>;

const TIME = /^\d+(\.\d+)? ?(ms|s|m|h)$/;

/** As the kubelet builds them: `envFrom` first, and then `env` in its order. */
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

/** Puts in the value of each `$(NAME)`, as Kubernetes does. Unset if one of them is not known. */
export function expand(text: string, variables: Variables): string | undefined {
  let isKnown = true;
  const expanded = text.replace(/\$\$|\$\(([\w.-]+)\)/g, (match, name?: string) => {
    const value = name === undefined ? '$' : variables.get(name);
    isKnown &&= value !== undefined;
    return value ?? match;
  });
  return isKnown ? expanded : undefined;
}

/** Whether it may be an option of the shutdown. Any other variable could lead the application to production. */
export function isShutdownSetting(name: string, value = ''): boolean {
  const isAboutShutdown = /SHUTDOWN|READINESS|GRACE|DRAIN|TERMINATION/i.test(name);
  return (
    name.startsWith(VARIABLE_PREFIX) ||
    TIME.test(value) ||
    (isAboutShutdown && /^[\w .,/]*$/.test(value))
  );
}
