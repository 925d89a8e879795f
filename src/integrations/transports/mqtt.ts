import { once } from 'node:events';
import { Phase } from '../../core/phase.js';
import type { StopContext } from '../../core/source.js';
import { idleTogether } from '../../tracking/activity.js';
import { allEnded } from '../../tracking/entry.js';
import type { InFlight } from '../../tracking/in-flight.js';
import { settlesWithin } from '../../util/clock.js';
import type { Kit } from '../integration.js';
import { requireMembers } from '../members.js';
import { defineTransport, drainServer, type RpcServer } from '../microservices.js';

interface Session {
  readonly properties?: { readonly sessionExpiryInterval?: number };
}

/** The members that we use of the client of MQTT.js 5. */
interface Client {
  readonly options: Session & {
    readonly clean?: boolean;
    readonly protocolVersion?: number;
    reconnectPeriod?: number;
  };
  readonly connected?: boolean;
  /** The broker's answer to the connect, which may overrule the session expiry in `options`. */
  readonly connackPacket?: Session;
  subscribe(topic: unknown, options?: { readonly qos?: number }, ...rest: unknown[]): unknown;
  unsubscribeAsync(topics: string[]): Promise<unknown>;
  emit(event: string, ...args: unknown[]): boolean;
  _sendPacket(packet: { readonly cmd: string }, done?: () => void, ...rest: unknown[]): void;
  end(...args: unknown[]): unknown;
  endAsync(force: boolean): Promise<void>;
}

interface ServerMqtt extends RpcServer {
  /** Subscribes a new client to the handlers' topics. */
  bindEvents(client: Client): void;
}

export const mqtt = defineTransport<ServerMqtt>(['createMqttClient'], (kit, server) => {
  let connection: MqttConnection | undefined;
  const { work } = drainServer(kit, server, {
    name: 'mqtt',
    stop: (trigger) => connection?.stop(trigger, work),
    finish: () => connection?.finish(),
    ping: () => connection?.ping(),
  });
  kit.patch(server, 'bindEvents', (proceed, [client]) => {
    kit.attempt(() => (connection = new MqttConnection(kit, client)));
    proceed(client);
  });
});

/**
 * Drains one MQTT client. With a clean session, the client unsubscribes, and handles the messages that were
 * already sent to it.
 *
 * With `clean: false`, the subscriptions also belong to the next process. A message that the broker will send
 * again is left unacknowledged for that process. Any other message goes to another replica if its
 * subscription is shared. Otherwise it is handled here, for as long as the connection is open.
 */
class MqttConnection {
  readonly #kit: Kit;
  readonly #client: Client;
  /** The QoS of each subscription. */
  readonly #topics = new Map<string, number>();
  #ended?: Promise<void>;

  constructor(kit: Kit, client: Client) {
    this.#kit = kit;
    this.#client = client;
    requireMembers(client, ['options', 'unsubscribeAsync()', 'endAsync()']);
    requireMembers(client, ['_sendPacket()', 'emit()', 'end()']);
    kit.patch(client, 'subscribe', (proceed, args) => {
      // After a reconnection the client passes its own record of the subscriptions, in place of a topic.
      if (typeof args[0] === 'string') this.#topics.set(args[0], args[1]?.qos ?? 0);
      return proceed(...args);
    });
  }

  async stop({ budget }: StopContext, work: InFlight): Promise<void> {
    const { options } = this.#client;
    if (options.clean !== false) return this.#unsubscribe(() => true);
    // Once the next process has taken the session over, this one must not take it back.
    options.reconnectPeriod = 0;
    if (this.#isPersistent) this.#leaveToNextProcess();
    await this.#unsubscribe((topic) => topic.startsWith('$share/') && !this.#isKept(topic));

    // Messages may keep arriving, and if their handlers overlap, the work is never idle. That must not hold
    // the shutdown for ever. So from Intake on, wait only briefly for quiet, then unsubscribe, and finally
    // disconnect.
    const intake = this.#kit.host.currentRun().signals.of(Phase.Intake);
    if (this.#kit.isStopping && !intake.aborted) await once(intake, 'abort');
    const goesQuiet = async (): Promise<boolean> => {
      await allEnded(work.running());
      return settlesWithin(
        idleTogether(() => [work]),
        budget.streamMs,
      );
    };
    if (await goesQuiet()) return;
    await this.#unsubscribe((topic) => !this.#isKept(topic));
    // A message that is published with QoS 0 arrives with QoS 0, whatever the QoS of the subscription. So the
    // subscriptions that are left can still bring work.
    if (this.#topics.size > 0 && !(await goesQuiet())) await this.finish();
  }

  ping(): void {
    if (this.#client.connected) this.#client._sendPacket({ cmd: 'pingreq' });
  }

  /** Disconnects now, so that the next process can have the session. */
  async finish(): Promise<void> {
    if (this.#client.options.clean === false) await (this.#ended ??= this.#end());
  }

  /** Whether the session outlives the connection. In MQTT 5, a session with no expiry does not. */
  get #isPersistent(): boolean {
    const { options, connackPacket } = this.#client;
    const expiry =
      connackPacket?.properties?.sessionExpiryInterval ?? options.properties?.sessionExpiryInterval;
    return options.protocolVersion !== 5 || Boolean(expiry);
  }

  /** Whether the broker keeps this subscription's messages for the next process. */
  #isKept(topic: string): boolean {
    return this.#isPersistent && this.#topics.get(topic) !== 0;
  }

  async #unsubscribe(isChosen: (topic: string) => boolean): Promise<void> {
    const topics = [...this.#topics.keys()].filter(isChosen);
    for (const topic of topics) this.#topics.delete(topic);
    if (this.#client.connected && topics.length > 0) await this.#client.unsubscribeAsync(topics);
  }

  /** Stops acknowledging and handling the messages that the broker will send again to the next process. */
  #leaveToNextProcess(): void {
    this.#kit.patch(this.#client, '_sendPacket', (proceed, args) =>
      args[0].cmd === 'puback' || args[0].cmd === 'pubrec' ? args[1]?.() : proceed(...args),
    );
    // Only QoS 1 is dropped here. A QoS 0 message is never sent again. A QoS 2 message is emitted only if our
    // `pubrec` went out, and then this process must handle it.
    this.#kit.patch(this.#client, 'emit', (proceed, args) =>
      args[0] === 'message' && (args[3] as { qos?: number }).qos === 1 ? true : proceed(...args),
    );
  }

  async #end(): Promise<void> {
    const client = this.#client;
    await client.endAsync(!client.connected);
    // Nest calls `end()` again later, and the client would never call that callback.
    this.#kit.patch(client, 'end', (_, args) => {
      (args.find((arg) => typeof arg === 'function') as (() => void) | undefined)?.();
      return client;
    });
  }
}
