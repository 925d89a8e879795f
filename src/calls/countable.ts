// Says which methods of a provider count as running calls. docs/running-calls.md has the same list.
import { types } from 'node:util';
import { originalOf, type Method } from '../util/patch.js';
import { peek } from '../util/shape.js';
import { isCompiledAsync } from './compiled-async.js';

/** The metadata with which Nest marks the handler of a route, and @nestjs/bullmq a listener. */
const HANDLER_MARK = /^(path|bullmq:(worker|queue)_events_metadata)$/;
/** The metadata on the class of a gateway, and of a handler of @nestjs/cqrs 11 and 12. */
const HANDLER_CLASS_MARK = /^(websockets:is_gateway|__(command|events|query)Handler(__)?)$/;
/** The methods that those two packages call on such a class. */
const HANDLER_METHODS: PropertyKey[] = [
  'handleConnection',
  'handleDisconnect',
  'handle',
  'execute',
];

/** The function under `key`, if its calls are to be counted and it can be replaced. */
export function countableAt(holder: object, key: PropertyKey, isField = false): Method | undefined {
  const { value, writable } = Object.getOwnPropertyDescriptor(holder, key) ?? {};
  if (typeof value !== 'function' || !writable || key === 'constructor') return undefined;
  // A function that was assigned to a field from elsewhere has a name of its own. That comes before
  // any look at its source, which may be a whole class, in a provider that is built for every request.
  if (isField && ![key, ''].includes(peek(value, 'name') as string)) return undefined;
  if (originalOf(value) || types.isGeneratorFunction(value)) return undefined;
  const isAsync = types.isAsyncFunction(value) || isCompiledAsync(value);
  // A test's spy is left as it is.
  return isAsync || (mayReturnPromise(holder, key, value) && !('mock' in value))
    ? value
    : undefined;
}

/** Whether a method that is not `async` declares a `Promise`, or is a handler, which often passes one on. */
function mayReturnPromise(holder: object, key: PropertyKey, method: object): boolean {
  const hasMark = (keys: unknown[], mark: RegExp): boolean =>
    keys.some((one) => mark.test(String(one)));
  return (
    // TypeScript notes the return type only of a method that has a decorator.
    Reflect.getOwnMetadata('design:returntype', holder, key as string)?.name === 'Promise' ||
    hasMark(Reflect.getOwnMetadataKeys(method), HANDLER_MARK) ||
    (HANDLER_METHODS.includes(key) &&
      hasMark(Reflect.getMetadataKeys(Object(holder.constructor)), HANDLER_CLASS_MARK))
  );
}
