// Finds the container to check in a file of manifests, and has helpers that read the unchecked YAML fields.
import { isObject } from '../../util/shape.js';
import { oneLine, show } from '../../util/text.js';
import { CannotRun } from '../cannot-run.js';
import { readYaml, RENDER_FIRST } from './read-yaml.js';

/** A YAML mapping, none of whose fields has been checked. */
export type Fields = Readonly<Record<string, unknown>>;

/** One container of one workload. */
export interface Target {
  /** Such as `Deployment/orders`. */
  readonly workload: string;
  readonly name: string;
  readonly container: Fields;
  readonly pod: Fields;
  readonly platform: 'Kubernetes' | 'Knative' | 'Cloud Run';
  /** Whether Helm or Argo CD runs the workload once, as a test or a migration. */
  readonly isHook: boolean;
  /** The `data` of the ConfigMaps in the same file, by their names. */
  readonly configMaps: ReadonlyMap<unknown, Fields>;
}

/** The mapping at this path inside `value`, if there is one. */
export function fieldsAt(value: unknown, ...path: string[]): Fields | undefined {
  let found = value;
  for (const key of path) found = isObject(found) ? (found as Fields)[key] : undefined;
  return isObject(found) ? (found as Fields) : undefined;
}

/**
 * Like `listAt()`, but never throws. It is for resources of any kind, in which a field of this name need not
 * be a list.
 */
const anyListAt = (fields: Fields | undefined, key: string): unknown[] =>
  Array.isArray(fields?.[key]) ? fields[key] : [];

/** The list at `key`, or an empty list if the field is not there. Throws `CannotRun` for any other value. */
export function listAt(fields: Fields | undefined, key: string): unknown[] {
  const value = fields?.[key] ?? [];
  if (Array.isArray(value)) return value;
  const words =
    typeof value === 'string' && /^[\w ./:=@-]+$/.test(value) && value.trim().split(/ +/);
  const hint = words ? ` Write ${key}: ${JSON.stringify(words)}` : '';
  throw new CannotRun(`In the manifest, ${key} must be a list, but is ${show(value)}.${hint}`);
}

/** The whole number at `key`, which may be in quotes. Throws `CannotRun` for any other value. */
export function numberAt(fields: Fields | undefined, key: string, otherwise: number): number {
  const value = fields?.[key] ?? otherwise;
  if (typeof value !== 'object' && /^\s*\d+\s*$/.test(String(value))) return Number(value);
  const hint = /\{\{|\$[{(]/.test(String(value)) ? ` It is a placeholder. ${RENDER_FIRST}` : '';
  throw new CannotRun(
    `In the manifest, ${key} must be a whole number, but is ${show(value)}.${hint}`,
  );
}

/** Reads the manifests at `path`, or on standard input for `-`, and picks the container. */
export async function readTarget(path: string, wanted: string | undefined): Promise<Target> {
  const source = path === '-' ? 'The manifest on standard input' : `The manifest ${oneLine(path)}`;
  const resources = (await readYaml(path, source)).flatMap(resourcesIn);
  const configMaps = new Map(
    resources
      .filter(({ kind }) => kind === 'ConfigMap')
      .map((map) => [fieldsAt(map, 'metadata')?.name, fieldsAt(map, 'data') ?? {}]),
  );
  const targets = resources.flatMap((resource) => targetsIn(resource, configMaps));
  if (targets.length === 0) {
    throw new CannotRun(`${source} has no workload with a pod template, such as a Deployment.`);
  }
  const idsOf = ({ workload, name }: Target): string[] => [
    name,
    `${workload.split('/')[1]}/${name}`,
    `${workload}/${name}`,
  ];
  const matches = targets.filter(
    (target) => wanted === undefined || idsOf(target).includes(wanted),
  );
  const nonHooks = matches.filter(({ isHook }) => !isHook);
  if (nonHooks.length === 1 || matches.length === 1) return nonHooks[0] ?? matches[0]!;

  const choices = (matches.length > 0 ? matches : targets).map(
    ({ workload, name }) => `\n  --container ${oneLine(`${workload}/${name}`)}`,
  );
  const problem = matches.length > 0 ? 'several containers' : `no container named ${show(wanted)}`;
  throw new CannotRun(`${source} has ${problem}. Choose the application's:${choices.join('')}`);
}

function resourcesIn(document: unknown): Fields[] {
  const fields = fieldsAt(document) ?? {};
  const items = Array.isArray(document)
    ? document
    : anyListAt(fields, fields.kind === 'Template' ? 'objects' : 'items');
  return items.length > 0 ? items.flatMap(resourcesIn) : [fields];
}

function targetsIn(fields: Fields, configMaps: Target['configMaps']): Target[] {
  const pod = [
    fieldsAt(fields, 'spec', 'template', 'spec'),
    fieldsAt(fields, 'spec', 'jobTemplate', 'spec', 'template', 'spec'),
    fieldsAt(fields, 'spec', 'template', 'spec', 'template', 'spec'),
    fieldsAt(fields, 'template', 'spec'),
    fieldsAt(fields, 'spec'),
  ].find((spec) => anyListAt(spec, 'containers').length > 0);
  const workload = `${fields.kind}/${fieldsAt(fields, 'metadata')?.name ?? 'unnamed'}`;
  const isHook = Object.keys(fieldsAt(fields, 'metadata', 'annotations') ?? {}).some((key) =>
    key.endsWith('/hook'),
  );
  return listAt(pod, 'containers').map((entry) => {
    const container = fieldsAt(entry) ?? {};
    const name = String(container.name ?? 'unnamed');
    return {
      workload,
      name,
      container,
      pod: pod!,
      platform: platformOf(fields),
      isHook,
      configMaps,
    };
  });
}

/**
 * A Cloud Run service has Knative's `apiVersion`, so only Google's annotations or labels tell it from a
 * Knative service.
 */
function platformOf(fields: Fields): Target['platform'] {
  const marks = [fields, fieldsAt(fields, 'spec', 'template')].flatMap((holder) =>
    ['annotations', 'labels'].flatMap((key) =>
      Object.keys(fieldsAt(holder, 'metadata', key) ?? {}),
    ),
  );
  const isKnative = String(fields.apiVersion).startsWith('serving.knative.dev/');
  const isGoogles = (mark: unknown): boolean =>
    /^(run|cloud)\.googleapis\.com\//.test(String(mark));
  if (isKnative ? marks.some(isGoogles) : isGoogles(fields.apiVersion)) return 'Cloud Run';
  return isKnative ? 'Knative' : 'Kubernetes';
}
