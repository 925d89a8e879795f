// A breadth-first search of a provider's fields, with limits on its cost. It finds the consumers and other
// objects that a provider holds, but that Nest does not know.
import { Stream } from 'node:stream';
import { types } from 'node:util';

/** Deep enough for a consumer in a record, in a Map, in a field, with one level to spare. */
const MAX_DEPTH = 4;
/** The most entries that are read from one object, so that a large cache costs only milliseconds. */
const MAX_PER_OBJECT = 2000;
/**
 * A search reads this many values, nearest first. Once that budget is spent, each object may still read its
 * share of a second budget of the same size. The root's share is all of it, and each object's share is split
 * equally among the objects that it holds. So a field with a lot of data cannot hide the fields beside it.
 */
const MAX_PER_ROOT = 10_000;
/** An object with more keys than this is assumed to be a table of data, which holds no consumer. */
const TABLE_KEYS = 25_000;

/**
 * The least depth at which each object has been reached. An object is searched again if it is found nearer to
 * a root, because more of its contents are then within `MAX_DEPTH`.
 */
export type Searched = Map<object, number>;

/** An object that is to be searched. */
interface Place {
  readonly holder: object;
  readonly path: string;
  share: number;
  /** The object in which it was found. */
  readonly parent?: Place;
}

const tables = new WeakSet<object>();

/**
 * Calls `visit` with each object that `root` holds in its fields, nearest first. The search also goes into
 * arrays, Maps, Sets, records and helper objects. It runs none of their code: no getter, iterator or Proxy
 * trap.
 *
 * @param searched The objects that earlier searches have covered. This search adds to it.
 * @param visit Returns whether to search inside the object.
 * @param isWanted Marks the objects of which none must be missed. A field that has one inside it is read whole,
 * and a later search from another root finds it again.
 */
export function searchFields(
  root: object,
  searched: Searched,
  visit: (found: object, path: string) => boolean,
  isWanted?: (found: object) => boolean,
): void {
  const wanted: Place[] = [];
  const noting = (found: Place): boolean => {
    if (isWanted?.(found.holder)) wanted.push(found);
    return visit(found.holder, found.path);
  };
  search({ holder: root, path: '', share: MAX_PER_ROOT }, searched, noting);
  const fields = new Set<Place>();
  for (const found of wanted.splice(0)) {
    for (let place = found; place.parent; place = place.parent) {
      searched.delete(place.holder);
      if (place !== found && !place.parent.parent) fields.add(place);
    }
  }
  for (const field of fields) search({ ...field, share: Infinity }, new Map(), noting);
}

/** Searches from a root, or from a field of it. With an infinite `share`, only the depth is limited. */
function search(start: Place, searched: Searched, visit: (found: Place) => boolean): void {
  const perObject = start.share === Infinity ? Infinity : MAX_PER_OBJECT;
  let budget = MAX_PER_ROOT;
  let level = [start];
  for (let depth = start.parent ? 1 : 0; depth < MAX_DEPTH && level.length > 0; depth++) {
    const next: Place[] = [];
    for (const parent of level) {
      const { holder, path, share } = parent;
      const limit = Math.min(Math.max(budget, Math.floor(share)), perObject);
      const first = next.length;
      for (const [key, value] of limit > 0 ? contentsOf(holder, limit) : []) {
        budget--;
        if (typeof value !== 'object' || value === null || types.isProxy(value)) continue;
        if ((searched.get(value) ?? MAX_DEPTH) <= depth) continue;
        searched.set(value, depth);
        const found = { holder: value, path: `${path}.${key}`, share, parent };
        if (visit(found)) next.push(found);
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
    : keysOf(holder, limit);
  for (const key of keys) contents.push([key, Object.getOwnPropertyDescriptor(holder, key)?.value]);
  return contents;
}

/**
 * An object's keys, or none if it is known to be a table. JavaScript can neither count an object's keys nor
 * list only the first few, so a table is recognised by listing all its keys once.
 */
function keysOf(holder: object, limit: number): string[] {
  const keys = tables.has(holder) && limit < Infinity ? [] : Object.keys(holder);
  if (keys.length > TABLE_KEYS) tables.add(holder);
  // A record that is read whole holds what is wanted, and so is no table.
  if (limit === Infinity) tables.delete(holder);
  return keys.slice(0, limit);
}
