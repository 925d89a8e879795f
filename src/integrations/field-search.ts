import { Stream } from 'node:stream';
import { types } from 'node:util';
import { systemClock } from '../util/clock.js';

/** A field, a Map in it, a record in that, and the consumer in the record, with one level to spare. */
const MAX_DEPTH = 4;
/** So that a large cache costs milliseconds, and does not hide the fields beside it. */
const MAX_PER_OBJECT = 2000;
const MAX_PER_ROOT = 10_000;
/** A record with more keys is a table of data, and no place for a consumer. */
const TABLE_KEYS = 25_000;
/** A pass over about that many names takes this long. To list them takes ten times as long. */
const MAX_PASS_MS = 1;

/** The least depth at which each object has been reached. Nearer to a root, more of it is in reach. */
export type Searched = Map<object, number>;

const tables = new WeakSet<object>();

/**
 * Shows `visit` what `root` holds in its fields, also inside arrays, Maps, Sets, records and helper
 * objects, nearest first. It runs no code of theirs: no getter, iterator or Proxy trap.
 *
 * @param searched What earlier searches have covered. This one adds to it.
 * @param visit Gives whether to look inside the object.
 */
export function searchFields(
  root: object,
  searched: Searched,
  visit: (found: object, path: string) => boolean,
): void {
  let budget = MAX_PER_ROOT;
  let level = [{ holder: root, path: '' }];
  for (let depth = 0; depth < MAX_DEPTH && level.length > 0; depth++) {
    const next: typeof level = [];
    for (const { holder, path } of level) {
      for (const [key, value] of contentsOf(holder)) {
        if (--budget < 0) return;
        if (typeof value !== 'object' || value === null || types.isProxy(value)) continue;
        if ((searched.get(value) ?? MAX_DEPTH) <= depth) continue;
        searched.set(value, depth);
        const found = { holder: value, path: `${path}.${key}` };
        if (visit(value, found.path)) next.push(found);
      }
    }
    level = next;
  }
}

function contentsOf(holder: object): [key: string, value: unknown][] {
  const contents: [string, unknown][] = [];
  if (types.isProxy(holder) || ArrayBuffer.isView(holder) || holder instanceof Stream)
    return contents;
  const collection = types.isMap(holder) ? Map : types.isSet(holder) ? Set : undefined;
  for (const value of collection?.prototype.values.call(holder as never) ?? []) {
    if (contents.push([String(contents.length), value]) >= MAX_PER_OBJECT) break;
  }
  const keys = Array.isArray(holder)
    ? Array.from({ length: Math.min(holder.length, MAX_PER_OBJECT) }, (_, index) => String(index))
    : keysOf(holder);
  for (const key of keys) contents.push([key, Object.getOwnPropertyDescriptor(holder, key)?.value]);
  return contents;
}

/** JavaScript can neither count an object's keys nor list only the first, so a table is left out. */
function keysOf(holder: object): string[] {
  if (tables.has(holder)) return [];
  // Twice, since a garbage collection may have held up the first pass.
  const keys = isSlowToPass(holder) && isSlowToPass(holder) ? undefined : Object.keys(holder);
  if (!keys || keys.length > TABLE_KEYS) tables.add(holder);
  return keys?.slice(0, MAX_PER_OBJECT) ?? [];
}

/** To look for symbols V8 passes over all keys, but does not sort or copy them. */
function isSlowToPass(holder: object): boolean {
  const startedAt = systemClock.now();
  Object.getOwnPropertySymbols(holder);
  return systemClock.now() - startedAt > MAX_PASS_MS;
}
