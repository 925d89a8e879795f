import { isObservable, type Observable } from 'rxjs';
import { Phase } from '../engine/phase.js';
import { asText } from '../engine/text.js';
import { intercept } from '../nest/internals/intercept.js';
import { InFlight } from '../work/in-flight.js';
import { countPromise, countStream, together, type Counter } from './count.js';
import { integration, isA } from './integration.js';
import { grpc } from './transports/grpc.js';
import { kafka } from './transports/kafka.js';
import { nats } from './transports/nats.js';
import { rabbitmq } from './transports/rabbitmq.js';
import { redis } from './transports/redis.js';
import { tcp } from './transports/tcp.js';
import type { Transport, TransportDrain } from './transports/transport.js';

type Handler = (...args: unknown[]) => unknown;

interface RpcServer {
  listen(callback: (error?: unknown, ...rest: unknown[]) => void): unknown;
  addHandler(pattern: unknown, handler: Handler, isEvent?: boolean, ...rest: unknown[]): void;
  send(replies: Observable<unknown>, respond: Handler): unknown;
  handleMessage: Handler;
}

const TRANSPORTS: Record<string, Transport<never>> = {
  ServerTCP: tcp,
  ServerRedis: redis,
  ServerNats: nats,
  ServerRMQ: rabbitmq,
  ServerKafka: kafka,
  ServerGrpc: grpc,
};

/** Each transport server stops receiving, finishes its handlers and gets its replies out. */
export const microservices = integration(
  'microservices',
  '@nestjs/microservices',
  (host, knows) => {
    function watch(server: RpcServer): void {
      if (!knows(server, 'listen', 'addHandler', 'send')) return;
      // The handlers of any other transport are awaited too, but it goes on receiving until it closes.
      const transport = Object.entries(TRANSPORTS).find(([className]) =>
        isA(server, className),
      )?.[1];
      let listening: TransportDrain | undefined;
      const source = host.addSource({
        name: `microservice ${transport?.name ?? server.constructor.name}`,
        phase: transport?.phase ?? Phase.Announce,
        stop: () => listening?.stop(),
        finish: () => listening?.finish?.(),
      });
      const requests = new InFlight();
      countMessages(server, source, together(source, requests));

      const drain = transport?.prepare(server as never, { source, requests });
      intercept(server, 'listen', (proceed, [callback]) =>
        proceed((error, ...rest) => {
          if (drain && !error && !listening && knows(...drain.reliesOn())) listening = drain;
          callback(error, ...rest);
        }),
      );
    }

    // It emits while a microservice is constructed, before its handlers are added.
    if (knows(host.modules, 'getRpcTargetRegistry'))
      host.modules.getRpcTargetRegistry<RpcServer>().subscribe(watch);
    return {};
  },
);

function countMessages(server: RpcServer, events: Counter, requests: Counter): void {
  intercept(server, 'addHandler', (proceed, [pattern, handler, isEvent, ...rest]) => {
    const counter = isEvent ? events : requests;
    const name = asText(pattern);
    const countResult = (result: unknown): unknown =>
      isObservable(result) ? countStream(counter, name, result) : result;
    // A Proxy, because Nest chains the handlers of one event through properties of the function.
    const counted = new Proxy(handler, {
      apply: (target, self, args) =>
        countPromise(counter, name, (async () => countResult(await target.apply(self, args)))()),
    });
    proceed(pattern, counted, isEvent, ...rest);
  });
  intercept(server, 'send', (proceed, [replies, respond]) =>
    proceed(replies, (packet) => countPromise(requests, 'reply', respond(packet))),
  );
  // A deserializer may take its time before any handler runs.
  if (!('handleMessage' in server)) return;
  intercept(server, 'handleMessage', (proceed, args) =>
    countPromise(events, 'message', proceed(...args)),
  );
}
