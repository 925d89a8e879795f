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
  /** Only the client for NATS has this field, once it has connected. NATS does not answer an event. */
  readonly natsClient?: { flush(): Promise<void> } | null;
  /** Only Kafka's client has this method. */
  emitBatch?: ClientMethod;
  /** Only gRPC's client has this method. `getService()` calls it for each method of the service. */
  createServiceMethod?(service: unknown, method: string): ClientMethod;
}

/**
 * Waits for the calls that a `ClientProxy` has sent. Drain waits for each call's first reply. The rest of a
 * stream is awaited in Close, after the providers that inject the client have had their chance to
 * unsubscribe.
 */
export const clientProxy = defineIntegration({
  option: 'clientProxy',
  package: '@nestjs/microservices',
  versions: '10.4 to 12',
  setUp(kit) {
    kit.onHeld<Client>(['createObserver', 'assignPacketId', 'send'], (client, token, holder) =>
      watchCalls(kit, client, `client ${token}`, holder),
    );
  },
});

function watchCalls(kit: Kit, client: Client, name: string, holder?: object): void {
  const ping = (): unknown => client.natsClient?.flush();
  const unanswered = kit.addSource({
    name,
    phase: Phase.Drain,
    holder,
    subject: client,
    ping,
  }).work;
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

  /**
   * Counts a call in `unanswered` until its first reply, and in `open` until it ends. The result of a mock is
   * passed on unchanged.
   */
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
      // Nest's own `emit()` returns a hot Observable, which has `connect()`. A subclass may return a cold
      // one, and subscribing to that would send the event again.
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
