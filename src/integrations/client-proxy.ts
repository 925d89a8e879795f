import { defer, finalize, isObservable, tap, type Observable } from 'rxjs';
import { Phase } from '../core/phase.js';
import { SEQUENCE } from '../core/sequence.js';
import { InFlight } from '../tracking/in-flight.js';
import { hasMethods } from '../util/shape.js';
import { asText } from '../util/text.js';
import { ignore } from '../util/waiters.js';
import { defineIntegration, type Kit } from './integration.js';
import { countStream } from './streams.js';

type ClientMethod = (pattern: unknown, ...rest: unknown[]) => Observable<unknown>;

interface Client {
  send: ClientMethod;
  emit?: ClientMethod;
  /** Of Kafka's client. */
  emitBatch?: ClientMethod;
  /** Of gRPC's client. `getService()` calls it for each method. */
  createServiceMethod?(service: unknown, method: string): ClientMethod;
}

/**
 * A call is awaited in Drain until its first reply. The rest of a stream is awaited in Close, after
 * the providers that inject the client have had their chance to unsubscribe.
 */
export const clientProxy = defineIntegration({
  option: 'clientProxy',
  package: '@nestjs/microservices',
  versions: '10.4 to 12',
  setUp(kit) {
    kit.onHeld<Client>(['createObserver', 'assignPacketId', 'send'], (client, token) =>
      watchCalls(kit, client, `client ${token}`),
    );
  },
});

function watchCalls(kit: Kit, client: Client, name: string): void {
  const unanswered = kit.addSource({ name, phase: Phase.Drain }).work;
  const open = new InFlight();
  kit.addStep({
    name: `${name} replies`,
    ...SEQUENCE.onModuleDestroy,
    owner: client,
    quiet: true,
    isDiscovered: true,
    run: () => open.onIdle(),
    pending: () => open.names(),
    giveUp: () => open.giveUp(),
  });

  /** What a mock returns is passed on as it is. */
  const countCall = (
    label: string,
    method: ClientMethod,
    call: Observable<unknown>,
  ): Observable<unknown> =>
    !isObservable(call) || (method as { mock?: unknown }).mock
      ? call
      : defer(() => {
          const answered = unanswered.begin(label);
          return countStream(label, call, [open]).pipe(tap(answered), finalize(answered));
        });
  kit.patch(client, 'send', (proceed, args) =>
    countCall(asText(args[0]), client.send, proceed(...args)),
  );

  for (const emit of ['emit', 'emitBatch'] as const) {
    if (!hasMethods(client, [emit])) continue;
    kit.patch(client, emit, (proceed, args) => {
      const sent = proceed(...args);
      // Nest's is hot. To subscribe to a subclass's cold one would send the event again.
      if (!isObservable(sent) || !hasMethods(sent, ['connect'])) return sent;
      countStream(asText(args[0]), sent, [unanswered, open]).subscribe({ error: ignore });
      return sent;
    });
  }

  if (!hasMethods(client, ['createServiceMethod'])) return;
  kit.patch(client, 'createServiceMethod', (proceed, [service, method]) => {
    const call = proceed(service, method);
    return (...args) => countCall(method, call, call(...args));
  });
}
