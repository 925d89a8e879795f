// Each option has an environment variable that overrides it, named after the option's path: `http.idleGrace`
// has PREDESTROY_HTTP_IDLE_GRACE. The variable's text passes the same check as the option.
import { VARIABLE_PREFIX, type Overrides } from '../core/settings.js';
import { isUnset, type Check, type GroupCheck } from '../util/option-checks.js';
import { oneLine } from '../util/text.js';

type OptionChecks = GroupCheck['fields'];

const OWNER = 'ShutdownModule:';

/**
 * Reads the options that the environment sets. Throws an error that names the variable if its value is
 * invalid, or if a PREDESTROY_ variable matches no option.
 */
export function readVariables(env: NodeJS.ProcessEnv, checks: OptionChecks): Overrides {
  const variables = new Map(
    Object.entries(env).flatMap(([name, text]) =>
      name.startsWith(VARIABLE_PREFIX) && !isUnset(text) && !isServiceLink(name, env)
        ? [[name, text!.trim()]]
        : [],
    ),
  );
  const known: string[] = [];

  function readFields(fields: OptionChecks, prefix: string): Record<string, unknown> {
    const values = Object.entries(fields).map(([key, check]) => {
      const name = prefix + key.replace(/[A-Z]/g, '_$&').toUpperCase();
      return [key, read(check, name)];
    });
    return Object.fromEntries(values.filter(([, value]) => value !== undefined));
  }

  function read(check: Check<unknown> | GroupCheck, name: string): unknown {
    const isPlain = !('fields' in check) || check.isSwitchable;
    if (isPlain) known.push(name);
    // The error for an unknown variable lists a group's fields only if some variable begins with the group's
    // name.
    const isInUse = [...variables.keys()].some((one) => one.startsWith(name));
    if (!isInUse && 'fields' in check) known.push(`${name}_*`);
    if (!isInUse) return undefined;
    const own =
      isPlain && variables.has(name) ? check(variables.get(name), `${OWNER} ${name}`) : undefined;
    const inner = 'fields' in check ? readFields(check.fields, `${name}_`) : {};
    if (own === false || Object.keys(inner).length === 0) return own;
    // The group's own check knows which of its fields go together.
    return check(inner, `${OWNER} ${name}_*`);
  }

  const options = readFields(checks, VARIABLE_PREFIX);
  const unknown = [...variables.keys()].find((name) => !known.includes(name));
  if (unknown === undefined) return { options, variables };
  throw new TypeError(
    `${OWNER} the environment has ${oneLine(unknown)}, which sets no option. The variables are ${known.join(', ')}.`,
  );
}

/**
 * Whether Kubernetes has set this variable. For a Service named `predestroy-x`, it gives every pod
 * PREDESTROY_X_SERVICE_HOST, PREDESTROY_X_PORT and more.
 */
function isServiceLink(name: string, env: NodeJS.ProcessEnv): boolean {
  return [...name.matchAll(/_(SERVICE|PORT)(?=_|$)/g)].some(
    ({ index }) => `${name.slice(0, index)}_SERVICE_HOST` in env,
  );
}
