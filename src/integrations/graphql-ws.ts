import type { EventEmitter } from 'node:events';
import { Phase } from '../core/phase.js';
import { hasMethods, peek } from '../util/shape.js';
import { parseJson } from '../util/text.js';
import { isSubscription } from './graphql-operation.js';
import { defineIntegration, type Kit } from './integration.js';
import { Peers, type Peer, type Wire } from './websocket-peer.js';

interface Socket extends Wire {
  readonly protocol: string;
  send(data: unknown, ...rest: unknown[]): void;
}

/** A message of the graphql-transport-ws protocol. */
interface Message {
  readonly id?: string;
  readonly type?: string;
  readonly payload?: { readonly query?: unknown; readonly operationName?: unknown };
}

/** The `GqlSubscriptionService` of @nestjs/graphql. */
interface Service {
  readonly wss: Pick<EventEmitter, 'on'>;
}

/** Whether `service` is a `GqlSubscriptionService` with graphql-ws switched on. */
const isSubscriptionService = (service: object): boolean =>
  peek(service, 'wsGqlDisposable') !== undefined &&
  hasMethods(peek(service, 'wss'), ['handleUpgrade']);

/** The queries and mutations that are running on a socket are answered. Then the socket is closed with 1001. */
export const graphqlWs = defineIntegration({
  option: 'graphqlWs',
  package: 'graphql-ws',
  versions: '5 and 6, through @nestjs/graphql 12 to 14',
  setUp(kit) {
    kit.onHeld<Service>(isSubscriptionService, ({ wss }) => {
      const { work } = kit.addSource({
        name: 'graphql-ws',
        phase: Phase.Intake,
        isListening: () => false,
        stop: (trigger) => peers.dismissAll(trigger),
      });
      const peers: Peers = new Peers(kit.host.currentRun, work);
      wss.on('connection', (socket: Socket) =>
        kit.attempt(() => countOperations(kit, socket, peers.of(socket))),
      );
    });
  },
});

/** Counts each query and mutation on a socket, from its `subscribe` message until `complete` or `error`. */
function countOperations(kit: Kit, socket: Socket, peer: Peer): void {
  const running = new Map<unknown, () => void>();
  const end = ({ id, type }: Message): void => {
    if (type !== 'complete' && type !== 'error') return;
    running.get(id)?.();
    running.delete(id);
  };
  kit.patch(socket, 'emit', (proceed, args) => {
    const message = args[0] === 'message' ? parse(args[1]) : {};
    const { id, type, payload } = message;
    if (type === 'subscribe' && !peer.admit()) return false;
    if (type !== 'subscribe') end(message);
    else if (!isSubscription(payload?.query, payload?.operationName) && !running.has(id)) {
      running.set(id, peer.handlers.begin('operation'));
    }
    return proceed(...args);
  });
  socket.once('close', () => running.forEach((release) => release()));
  kit.patch(socket, 'send', (proceed, args) => {
    proceed(...args);
    if (running.size > 0) end(parse(args[0]));
  });
}

const parse = (data: unknown): Message => Object(parseJson(String(data)));
