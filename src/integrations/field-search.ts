import { Stream } from 'node:stream';
import { types } from 'node:util';

/** A field, a Map in it, a record in that, and the consumer in the record, with one level to spare. */
const MAX_DEPTH = 4;
/** So that a large cache costs milliseconds. */
const MAX_PER_OBJECT = 2000;
/**
 * A search looks at this many values, nearest first. Beyond that, each object still has a share of as
 * many again, which is split equally among the objects that it holds. So data hides no field beside it.
 */
const MAX_PER_ROOT = 10_000;
/** A record with more keys is a table of data, and no place for a consumer. */
const TABLE_KEYS = 25_000;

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
  let level = [{ holder: root, path: '', share: MAX_PER_ROOT }];
  for (let depth = 0; depth < MAX_DEPTH && level.length > 0; depth++) {
    const next: typeof level = [];
    for (const { holder, path, share } of level) {
      const limit = Math.min(Math.max(budget, Math.floor(share)), MAX_PER_OBJECT);
      const first = next.length;
      for (const [key, value] of limit > 0 ? contentsOf(holder, limit) : []) {
        budget--;
        if (typeof value !== 'object' || value === null || types.isProxy(value)) continue;
        if ((searched.get(value) ?? MAX_DEPTH) <= depth) continue;
        searched.set(value, depth);
        const found = { holder: value, path: `${path}.${key}`, share };
        if (visit(value, found.path)) next.push(found);
      }
      for (const found of next.slice(first)) found.share /= next.length - first;
    }
    level = next;
  }
}

function contentsOf(holder: object, limit: number): [key: string, value: unknown][] {
  const contents: [string, unknown][] = [];
  if (types.isProxy(holder) || ArrayBuffer.isView(holder) || holder instanceof Stream)
    return contents;
  const collection = types.isMap(holder) ? Map : types.isSet(holder) ? Set : undefined;
  for (const value of collection?.prototype.values.call(holder as never) ?? []) {
    if (contents.push([String(contents.length), value]) >= limit) break;
  }
  const keys = Array.isArray(holder)
    ? Array.from({ length: Math.min(holder.length, limit) }, (_, index) => String(index))
    : keysOf(holder).slice(0, limit);
  for (const key of keys) contents.push([key, Object.getOwnPropertyDescriptor(holder, key)?.value]);
  return contents;
}

/** JavaScript can neither count an object's keys nor list only the first, so a table is listed only once. */
function keysOf(holder: object): string[] {
  const keys = tables.has(holder) ? [] : Object.keys(holder);
  if (keys.length > TABLE_KEYS) tables.add(holder);
  return keys;
}
