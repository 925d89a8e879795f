// Decides which methods of a provider count as running calls. docs/internals.md has the same list.
import { types } from 'node:util';
import { originalOf, type Method } from '../util/patch.js';
import { isCompiledAsync } from './compiled-async.js';

/** The metadata keys with which Nest marks a route handler, and @nestjs/bullmq an event listener. */
const HANDLER_MARK = /^(path|bullmq:(worker|queue)_events_metadata)$/;
/** The metadata keys on the class of a WebSocket gateway, and on a handler class of @nestjs/cqrs 11 and 12. */
const HANDLER_CLASS_MARK = /^(websockets:is_gateway|__(command|events|query)Handler(__)?)$/;
/** The methods that @nestjs/websockets calls on a gateway, and @nestjs/cqrs on a handler class. */
const HANDLER_METHODS: PropertyKey[] = [
  'handleConnection',
  'handleDisconnect',
  'handle',
  'execute',
];

/** Returns the function in `holder[key]` if its calls should be counted and it can be replaced. */
export function countableAt(holder: object, key: PropertyKey): Method | undefined {
  const { value, writable } = Object.getOwnPropertyDescriptor(holder, key) ?? {};
  if (typeof value !== 'function' || !writable || key === 'constructor') return undefined;
  if (originalOf(value) || types.isGeneratorFunction(value)) return undefined;
  const isAsync = types.isAsyncFunction(value) || isCompiledAsync(value);
  if (isAsync) return value;
  // The source may leave open whether the method was `async`. A test's spy looks like that, and is left as it is.
  const mayBeWork = isAsync === undefined || mayReturnPromise(holder, key, value);
  return mayBeWork && !('mock' in value) ? value : undefined;
}

/**
 * Whether a method that is not `async` declares `Promise` as its return type, or is a handler. Handlers often
 * return the promise of another call.
 */
function mayReturnPromise(holder: object, key: PropertyKey, method: object): boolean {
  const hasMark = (keys: unknown[], mark: RegExp): boolean =>
    keys.some((one) => mark.test(String(one)));
  return (
    // TypeScript emits the return type as metadata only for a method that has a decorator.
    Reflect.getOwnMetadata('design:returntype', holder, key as string)?.name === 'Promise' ||
    hasMark(Reflect.getOwnMetadataKeys(method), HANDLER_MARK) ||
    (HANDLER_METHODS.includes(key) &&
      hasMark(Reflect.getMetadataKeys(Object(holder.constructor)), HANDLER_CLASS_MARK))
  );
}
