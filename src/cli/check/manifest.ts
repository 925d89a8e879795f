import { createReadStream } from 'node:fs';
import { parseAllDocuments } from 'yaml';
import { isObject } from '../../util/shape.js';
import { messageOf, oneLine, show } from '../../util/text.js';
import { CannotRun } from '../cannot-run.js';

const MAX_BYTES = 10 * 2 ** 20;
const RENDER_FIRST =
  'Render it first, as in: helm template ./chart | nestjs-predestroy check --manifest - -- <command>';

/** A YAML mapping, none of whose fields has been checked. */
export type Fields = Readonly<Record<string, unknown>>;

/** One container of one workload. */
export interface Target {
  /** Such as `Deployment/orders`. */
  readonly workload: string;
  readonly name: string;
  readonly container: Fields;
  readonly pod: Fields;
  readonly isKnative: boolean;
  /** The `data` of the ConfigMaps in the same file, by their names. */
  readonly configMaps: ReadonlyMap<unknown, Fields>;
}

/** The mapping at this path inside `value`, if there is one. */
export function fieldsAt(value: unknown, ...path: string[]): Fields | undefined {
  let found = value;
  for (const key of path) found = isObject(found) ? (found as Fields)[key] : undefined;
  return isObject(found) ? (found as Fields) : undefined;
}

/** For resources of any kind, in which a field of the same name may be anything. */
const anyListAt = (fields: Fields | undefined, key: string): unknown[] =>
  Array.isArray(fields?.[key]) ? fields[key] : [];

/** A list, which is empty if the field is not there. */
export function listAt(fields: Fields | undefined, key: string): unknown[] {
  const value = fields?.[key] ?? [];
  if (Array.isArray(value)) return value;
  const words =
    typeof value === 'string' && /^[\w ./:=@-]+$/.test(value) && value.trim().split(/ +/);
  const hint = words ? ` Write ${key}: ${JSON.stringify(words)}` : '';
  throw new CannotRun(`In the manifest, ${key} must be a list, but is ${show(value)}.${hint}`);
}

/** A whole number, also in quotes. */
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
  const resources = parse(await readText(path, source), source).flatMap(resourcesIn);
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
  if (matches.length === 1) return matches[0]!;

  const choices = (matches.length > 0 ? matches : targets).map((target) => {
    const isUnique = (id: string): boolean =>
      targets.filter((other) => idsOf(other).includes(id)).length === 1;
    return `\n  --container ${oneLine(idsOf(target).find(isUnique) ?? target.name)}   (${oneLine(target.workload)})`;
  });
  const problem = matches.length > 0 ? 'several containers' : `no container named ${show(wanted)}`;
  throw new CannotRun(`${source} has ${problem}. Choose the application's:${choices.join('')}`);
}

async function readText(path: string, source: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
      if ((size += chunk.length) > MAX_BYTES)
        throw new Error('it is larger than 10 MB; give only the workload');
      chunks.push(chunk);
    }
  } catch (error) {
    throw new CannotRun(`${source} cannot be read: ${messageOf(error)}.`);
  }
  const text = new TextDecoder().decode(Buffer.concat(chunks));
  if (text.includes('\0')) throw new CannotRun(`${source} is not UTF-8 text. Save it as UTF-8.`);
  return text;
}

function parse(text: string, source: string): unknown[] {
  // With `stringKeys`, a bare `{{ value }}` is an error and not a mapping inside a mapping.
  const options = { merge: true, uniqueKeys: false, stringKeys: true };
  return parseAllDocuments(text, options).map((document) => {
    const [error] = document.errors;
    const lines = text.slice(document.range[0], document.range[2]);
    // A rendered manifest may still hold templates of other programs, as in a ConfigMap of alerts.
    if (
      error
        ? lines.includes('{{')
        : /^\s*(- )?(image|name): *["']\{\{-? *\.(Values|Release|Chart)\b/m.test(lines)
    ) {
      throw new CannotRun(`${source} is a template that has not been rendered. ${RENDER_FIRST}`);
    }
    try {
      if (error) throw error;
      return document.toJS();
    } catch (cause) {
      throw new CannotRun(
        `${source} is not valid YAML: ${oneLine(String((cause as Error).message).split(':\n')[0])}.`,
      );
    }
  });
}

function resourcesIn(document: unknown): Fields[] {
  const fields = fieldsAt(document) ?? {};
  const items = Array.isArray(document) ? document : anyListAt(fields, 'items');
  return items.length > 0 ? items.flatMap(resourcesIn) : [fields];
}

function targetsIn(fields: Fields, configMaps: Target['configMaps']): Target[] {
  const pod = [
    fieldsAt(fields, 'spec', 'template', 'spec'),
    fieldsAt(fields, 'spec', 'jobTemplate', 'spec', 'template', 'spec'),
    fieldsAt(fields, 'template', 'spec'),
    fieldsAt(fields, 'spec'),
  ].find((spec) => anyListAt(spec, 'containers').length > 0);
  const workload = `${fields.kind}/${fieldsAt(fields, 'metadata')?.name ?? 'unnamed'}`;
  const isKnative = String(fields.apiVersion).startsWith('serving.knative.dev/');
  return listAt(pod, 'containers').map((entry) => {
    const container = fieldsAt(entry) ?? {};
    const name = String(container.name ?? 'unnamed');
    return { workload, name, container, pod: pod!, isKnative, configMaps };
  });
}
