// The draining that all transports of @nestjs/microservices share. Each file in transports/ adds how one
// transport stops receiving.
import { isObservable, type Observable } from 'rxjs';
import { Phase } from '../core/phase.js';
import type { StopContext } from '../core/source.js';
import { InFlight } from '../tracking/in-flight.js';
import type { Method } from '../util/patch.js';
import { hasMethods } from '../util/shape.js';
import { asText } from '../util/text.js';
import { defineIntegration, type Integration, type Kit } from './integration.js';
import { requireMembers } from './members.js';
import { countStream } from './streams.js';

/** The members that we use of Nest's `Server`, the base class of all transport servers. */
export interface RpcServer {
  listen(callback: (error?: unknown, ...rest: unknown[]) => void): unknown;
  addHandler(pattern: unknown, handler: Method, isEvent?: boolean, ...rest: unknown[]): void;
  send(replies: Observable<unknown>, respond: Method): unknown;
  handleMessage?(...args: never[]): unknown;
  readonly options?: {
    readonly gracefulShutdown?: boolean;
    readonly gracePeriod?: number | string;
  };
  /** Nest 12 only. Returns how long the server's `close()` waits for the handlers. */
  normalizeGracePeriod?(given: unknown): unknown;
  /** Only on Nest 11's server for NATS. Sleeps for the grace period. */
  waitForGracePeriod?(given: unknown): unknown;
}

/** The error that a client gets if its stream has outlasted its time. */
const STREAM_CUT = {
  status: 'error',
  code: 'SHUTTING_DOWN',
  message: 'This replica is shutting down, and has not sent the whole stream. Try another replica.',
};

/**
 * Defines the integration for one kind of transport server.
 *
 * @param methods The methods that tell this kind of server from those of the other transports.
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

/** How a transport server stops receiving while it can still reply. */
export interface Transport {
  readonly name: string;
  readonly phase?: Phase.Intake;
  /** Whether clients connect to the server, so that it needs the readiness delay. Default: if it has a `phase`. */
  readonly isPushedTo?: boolean;
  /**
   * The members that the server must have once it listens, as `requireMembers()` takes them. If any is
   * missing, the handlers are still awaited, but the server receives until Nest closes it.
   */
  readonly members?: readonly string[];
  onListening?(): void;
  stop?(trigger: StopContext): unknown;
  finish?(): unknown;
  /** As for a `Source`. */
  readonly ping?: () => unknown;
  /** The fields in which this transport's error for a cut stream differs from `STREAM_CUT`. */
  readonly streamError?: { readonly code: number };
}

interface Counters {
  readonly work: InFlight;
  /** The part of `work` for which a client expects a reply, which leaves out events. */
  readonly requests: InFlight;
}

/** Adds the source that makes a server stop receiving, finish its handlers and send its replies. */
export function drainServer(kit: Kit, server: RpcServer, transport: Transport): Counters {
  const { gracefulShutdown, gracePeriod } = server.options ?? {};
  const timeout = gracefulShutdown && Number(gracePeriod) > 0 ? Number(gracePeriod) : undefined;
  let isListening = false;
  const source = kit.addSource({
    name: `microservice ${transport.name}`,
    phase: transport.phase,
    subject: server,
    timeout,
    ping: transport.ping,
    isListening: () => isListening && (transport.isPushedTo ?? transport.phase === Phase.Intake),
    stop: (trigger) => isListening && transport.stop?.(trigger),
    async finish({ drained }) {
      if (timeout && !drained) kit.host.currentRun().shutdown?.waits.giveUp();
      if (isListening) await transport.finish?.();
      isListening = false;
    },
    // The user's `gracePeriod` limits the handlers, and not the sending of their replies.
    finishStep: { quiet: true, timeout: undefined },
  });
  // By the time Nest closes a server that we have drained, the handlers have had their time, so Nest's own
  // grace period is skipped. A server that we cannot stop may have new handlers running, and keeps it.
  for (const wait of ['normalizeGracePeriod', 'waitForGracePeriod'] as const) {
    if (!transport.stop || !hasMethods(server, [wait])) continue;
    kit.patch(server, wait, (proceed, args) => (isListening ? proceed(...args) : 0));
  }
  kit.patch(server, 'listen', (proceed, [callback]) => {
    // The server may be listening a second time. Its source was then removed by its own `close()`, or ended
    // with the previous run, so add the source again.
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
    // The wrapper is a Proxy, because Nest chains the handlers of one event through properties of the
    // function.
    const counted = new Proxy(handler, {
      apply(_, self, args) {
        const result = handler.apply(self, args);
        if (!(result instanceof Promise)) return countResult(result);
        // Nest's handlers are `async`, so no other code has this promise, and it is safe to call its
        // `then()`.
        return watch(name, result.then(countResult), counters);
      },
    });
    proceed(pattern, counted, isEvent, ...rest);
  });
  kit.patch(server, 'send', (proceed, [replies, respond]) =>
    proceed(replies, (packet) => watch('reply', respond(packet), [work, requests])),
  );
  // Count the whole message too, because a deserializer may take time before any handler runs.
  if (!hasMethods(server, ['handleMessage'])) return;
  kit.patch(server, 'handleMessage', (proceed, args) => work.watch('message', proceed(...args)));
}
