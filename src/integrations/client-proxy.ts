import { defer, finalize, tap, type Observable } from 'rxjs';
import { Phase } from '../engine/phase.js';
import { asText } from '../engine/text.js';
import type { ServingApplication } from '../nest/internals/application.js';
import { intercept } from '../nest/internals/intercept.js';
import { missingMethod } from '../nest/internals/shape.js';
import { ignore } from '../work/activity.js';
import { InFlight } from '../work/in-flight.js';
import { countStream, together } from './count.js';
import { integration, isA } from './integration.js';

type Call = (pattern: unknown, ...rest: unknown[]) => Observable<unknown>;

interface Client {
  send: Call;
  emit: Call;
  /** Of Kafka's client. */
  emitBatch: Call;
  /** Of gRPC's client. */
  createServiceMethod(service: unknown, method: string): Call;
}

/**
 * A call is awaited in Drain until its first reply. The rest of a stream is awaited in Close, after
 * the providers that inject the client have had their chance to unsubscribe.
 */
export const clientProxy = integration('clientProxy', '@nestjs/microservices', (host, knows) => {
  const apps: ServingApplication[] = [];

  function watch(client: Client, token: string): void {
    if (!knows(client, 'send', 'emit')) return;
    const name = `client ${token}`;
    const source = host.addSource({ name, phase: Phase.Drain });
    const open = new InFlight();
    host.addStep({
      name: `${name} replies`,
      phase: Phase.Close,
      priority: 0,
      owner: client,
      quiet: true,
      run: () => open.onIdle(),
      pending: () => open.names(),
    });

    const countCall = (label: string, call: Observable<unknown>): Observable<unknown> =>
      defer(() => {
        const answered = source.begin(label);
        return countStream(open, label, call).pipe(tap(answered), finalize(answered));
      });
    intercept(client, 'send', (proceed, args) => countCall(asText(args[0]), proceed(...args)));
    for (const emit of ['emit', 'emitBatch'] as const) {
      if (!(emit in client)) continue;
      intercept(client, emit, (proceed, args) => {
        const sent = proceed(...args);
        // Nest's is hot. To subscribe to a subclass's cold one would send the event again.
        if (missingMethod(sent, ['connect'])) return sent;
        countStream(together(source, open), asText(args[0]), sent).subscribe({ error: ignore });
        return sent;
      });
    }
    if (!('createServiceMethod' in client)) return;
    intercept(client, 'createServiceMethod', (proceed, [service, method]) => {
      const call = proceed(service, method);
      return (...args) => countCall(method, call(...args));
    });
  }

  return {
    onProvider({ instance, token }) {
      if (isA(instance, 'ClientProxy')) watch(instance as Client, token);
    },
    onApplication: (app) => void apps.push(app),
    onReady() {
      const decorated = apps.flatMap(
        (app) => app.microservicesModule?.clientsContainer?.getAllClients() ?? [],
      );
      for (const client of decorated) watch(client as Client, client.constructor.name);
    },
  };
});
