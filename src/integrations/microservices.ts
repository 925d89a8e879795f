import { isObservable, type Observable } from 'rxjs';
import { Phase } from '../core/phase.js';
import type { Trigger } from '../core/source.js';
import { InFlight } from '../tracking/in-flight.js';
import type { Method } from '../util/patch.js';
import { classNameOf, hasMethods } from '../util/shape.js';
import { asText } from '../util/text.js';
import { defineIntegration, type Integration, type Kit } from './integration.js';
import { requireMembers } from './members.js';
import { countStream } from './streams.js';

/** What all of Nest's transport servers inherit. */
export interface RpcServer {
  listen(callback: (error?: unknown, ...rest: unknown[]) => void): unknown;
  addHandler(pattern: unknown, handler: Method, isEvent?: boolean, ...rest: unknown[]): void;
  send(replies: Observable<unknown>, respond: Method): unknown;
  handleMessage?(...args: never[]): unknown;
  readonly options?: {
    readonly gracefulShutdown?: boolean;
    readonly gracePeriod?: number | string;
  };
  /** Of Nest 12: gives the time for which its `close()` waits for the handlers. */
  normalizeGracePeriod?(given: unknown): unknown;
  /** Of Nest 11's server for NATS: sleeps that long. */
  waitForGracePeriod?(given: unknown): unknown;
}

/** What the client of a stream gets that has outlasted its time. */
const STREAM_CUT = {
  status: 'error',
  code: 'SHUTTING_DOWN',
  message: 'This replica is shutting down, and has not sent the whole stream. Try another replica.',
};

/**
 * Defines the integration for one kind of server.
 *
 * @param methods What tells it from the other transports.
 */
export function defineTransport<Server extends RpcServer>(
  methods: readonly string[],
  attach: (kit: Kit, server: Server) => void,
): Integration<'microservices'> {
  const shape = ['addHandler', 'getHandlerByPattern', ...methods];
  return defineIntegration({
    option: 'microservices',
    package: '@nestjs/microservices',
    versions: '10.4 to 12',
    setUp: (kit) => kit.onInstance<Server>(shape, (server) => attach(kit, server)),
  });
}

/** A transport that we do not know has its handlers awaited, and receives until Nest closes it. */
export const microservices = defineTransport<RpcServer>([], (kit, server) =>
  drainServer(kit, server, { name: classNameOf(server) ?? 'custom' }),
);

/** How a transport server stops receiving while it can still reply. */
export interface Transport {
  readonly name: string;
  readonly phase?: Phase.Intake;
  /** What the server must have once it listens. If it lacks any, it is drained like one that we do not know. */
  readonly members?: readonly string[];
  onListening?(): void;
  stop?(trigger: Trigger): unknown;
  finish?(): unknown;
  /** How the error for a stream that is cut differs from that of other transports. */
  readonly streamError?: { readonly code: number };
}

interface Counters {
  readonly work: InFlight;
  /** The part of `work` whose replies are due. */
  readonly requests: InFlight;
}

/** The server stops receiving, finishes its handlers and gets its replies out. */
export function drainServer(kit: Kit, server: RpcServer, transport: Transport): Counters {
  const { gracefulShutdown, gracePeriod } = server.options ?? {};
  const timeout = gracefulShutdown && Number(gracePeriod) > 0 ? Number(gracePeriod) : undefined;
  let isListening = false;
  const source = kit.addSource({
    name: `microservice ${transport.name}`,
    phase: transport.phase,
    subject: server,
    timeout,
    isListening: () => isListening && transport.phase === Phase.Intake,
    stop: (trigger) => isListening && transport.stop?.(trigger),
    async finish({ drained }) {
      if (timeout && !drained) kit.host.currentRun().shutdown?.calls.giveUp();
      if (isListening) await transport.finish?.();
      isListening = false;
    },
    // The user's limit is for the handlers, and not for getting their replies out.
    finishStep: { quiet: true, timeout: undefined },
  });
  // Its handlers have had their time when Nest closes it. One that we cannot stop may have new ones.
  for (const wait of ['normalizeGracePeriod', 'waitForGracePeriod'] as const) {
    if (!transport.stop || !hasMethods(server, [wait])) continue;
    kit.patch(server, wait, (proceed, args) => (isListening ? proceed(...args) : 0));
  }
  kit.patch(server, 'listen', (proceed, [callback]) => {
    // If it listens again, its source has gone with its own `close()` or with the last run.
    kit.host.registry.addSource(source);
    return proceed((error, ...rest) => {
      kit.attempt(() => {
        if (error) return;
        requireMembers(server, transport.members ?? []);
        transport.onListening?.();
        isListening = true;
      });
      callback(error, ...rest);
    });
  });
  const counters = { work: source.work, requests: new InFlight() };
  countMessages(kit, server, counters, { ...STREAM_CUT, ...transport.streamError });
  return counters;
}

function countMessages(
  kit: Kit,
  server: RpcServer,
  { work, requests }: Counters,
  streamError: object,
): void {
  const watch = <T>(name: string, result: T, counters: InFlight[]): T => {
    for (const counter of counters) counter.watch(name, result);
    return result;
  };
  kit.patch(server, 'addHandler', (proceed, [pattern, handler, isEvent, ...rest]) => {
    const counters = isEvent ? [work] : [work, requests];
    const name = asText(pattern);
    const countResult = (result: unknown): unknown =>
      isObservable(result)
        ? countStream(name, result, counters, isEvent ? undefined : streamError)
        : result;
    // A Proxy, because Nest chains the handlers of one event through properties of the function.
    const counted = new Proxy(handler, {
      apply(_, self, args) {
        const result = handler.apply(self, args);
        if (!(result instanceof Promise)) return countResult(result);
        // Nest's handlers are `async`, so nothing else has this promise.
        return watch(name, result.then(countResult), counters);
      },
    });
    proceed(pattern, counted, isEvent, ...rest);
  });
  kit.patch(server, 'send', (proceed, [replies, respond]) =>
    proceed(replies, (packet) => watch('reply', respond(packet), [work, requests])),
  );
  // A deserializer may take its time before any handler runs.
  if (!hasMethods(server, ['handleMessage'])) return;
  kit.patch(server, 'handleMessage', (proceed, args) => work.watch('message', proceed(...args)));
}
