import { types } from 'node:util';
import type { CallSubject } from '../calls/undeclared-entry.js';
import { InFlight, type Call } from '../tracking/in-flight.js';
import { definerOf, hasMethods } from '../util/shape.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';

interface Delivery {
  readonly consumerTag: string;
  readonly deliveryTag: number;
  readonly routingKey: string;
}

/** Of the promise API or of the callback API. */
interface Channel {
  readonly connection: Connection;
  /** The callback of each consumer, by its tag. */
  readonly consumers: Pick<Map<string, object>, 'get' | 'keys'>;
  /** Takes the broker's answer to the request that is being sent. */
  reply?: (error: unknown, frame?: { readonly fields: Delivery }) => void;
  /** Calls a consumer, and gives its result. There is no message if the broker has cancelled it. */
  dispatchMessage(fields: Delivery, message: object | null): unknown;
  /** Every publish ends here. */
  sendMessage(fields: unknown, properties: { replyTo?: string }, content: unknown): boolean;
  /** Every ack, nack and reject ends here, and every request for a consumer. */
  sendImmediately(
    method: unknown,
    fields: { deliveryTag?: number; multiple?: boolean; noLocal?: boolean; noAck?: boolean },
  ): unknown;
  ack(message: { readonly fields: Delivery }, ...rest: unknown[]): unknown;
  /** The broker confirms it for a tag that is gone, too. */
  cancel(consumerTag: string, done: (error: unknown) => void): unknown;
  once(event: 'close', listener: () => void): unknown;
}

interface Connection {
  readonly channels: readonly ({ readonly channel: object } | null)[];
  /** Gives a new channel its number. */
  freshChannel(channel: Channel, ...rest: unknown[]): number;
  once?(event: 'close', listener: () => void): unknown;
}

/** Of amqp-connection-manager, which connects by itself, at any time. */
interface Manager {
  readonly connection?: Model;
  prependListener(event: 'connect', listener: (event: { connection: Model }) => void): unknown;
}

/** What `connect()` gives. */
type Model = { readonly connection: Connection };

/** What is known of one channel's consumers, by their tags, and of its messages, by their delivery tags. */
class ChannelState {
  readonly cancelled = new Set<string>();
  readonly acknowledging = new Set<string>();
  readonly unacknowledged = new Map<number, Call>();
}

/**
 * A wrapper, such as a tracer's, may drop the promise of a callback, so that only the ack shows when
 * a message is done. It is undeclared work, as it may also wait in a batch that a hook acknowledges.
 */
const UNACKNOWLEDGED: CallSubject = { kind: 'call' };

const IS_CHANNEL = ['handleDelivery', 'unregisterConsumer'];

/** The first slot is the connection's own. */
const channelsOf = ({ channels }: Connection): Channel[] =>
  channels
    .map((slot) => slot?.channel)
    .filter((one): one is Channel => hasMethods(one, IS_CHANNEL));

/** Consumers are cancelled at the trigger. Their channels stay open for acks, replies and publishing. */
export const amqplib = defineIntegration({
  option: 'amqplib',
  package: 'amqplib',
  versions: '0.10 to 2.4',
  setUp(kit) {
    const consumers = new Consumers(kit);
    kit.onHeld<Channel>(IS_CHANNEL, ({ connection }, name) => consumers.drain(connection, name));
    kit.onHeld<Connection>(['freshChannel', 'releaseChannel'], (connection, name) =>
      consumers.drain(connection, name),
    );
    const isManager = ['createChannel', 'isConnected', 'reconnect'];
    kit.onHeld<Manager>(isManager, (manager, name) => {
      const drain = ({ connection }: { connection?: Model }): void =>
        connection && kit.attempt(() => consumers.drain(connection.connection, name));
      manager.prependListener('connect', drain);
      drain(manager);
    });
  },
});

/**
 * A consumer that gets the replies to this process's requests is left alone, as draining work waits
 * for those. Only its messages tell that, so one that has had none yet is cancelled by its first.
 */
class Consumers {
  readonly #kit: Kit;
  /** By the consumer's callback. */
  readonly #roles = new WeakMap<object, 'work' | 'replies'>();
  /** The queues that requests have named in `replyTo`, each until a reply has come from it. */
  readonly #replyQueues = new Set<string>();
  readonly #found = new WeakSet<Connection>();
  readonly #work = new WeakMap<Connection, InFlight>();
  readonly #channels = new WeakMap<Channel, ChannelState>();

  constructor(kit: Kit) {
    this.#kit = kit;
  }

  /** Drains all channels of a connection, also those that it opens later. */
  drain(connection: Connection, name: string): void {
    if (this.#found.has(connection)) return;
    requireMembers(connection, ['channels']);
    const consumers = (): [Channel, string][] =>
      channelsOf(connection).flatMap((channel) =>
        [...channel.consumers.keys()].map((tag): [Channel, string] => [channel, tag]),
      );
    for (const channel of channelsOf(connection)) this.#followClassOf(channel);
    this.#kit.patch(connection, 'freshChannel', (proceed, args) => {
      this.#kit.attempt(() => this.#followClassOf(args[0]));
      return proceed(...args);
    });
    const source = this.#kit.addSource({
      name: `amqplib ${name}`,
      work: this.#workOf(connection),
      stop: () => Promise.all(consumers().map((one) => this.#cancelIfWork(...one))),
    });
    this.#found.add(connection);
    // A manager makes a new connection each time that it reconnects.
    connection.once?.('close', () => this.#kit.host.registry.removeSource(source));
  }

  /** On the class, since the channels of a reconnection are found only at the trigger. */
  #followClassOf(channel: Channel): void {
    const kit = this.#kit;
    requireMembers(channel, ['consumers.get()', 'consumers.keys()', 'cancel()', 'once()']);
    kit.patch(definerOf(channel, 'dispatchMessage'), 'dispatchMessage', (proceed, args, self) => {
      const [fields, message] = args;
      if (!message || !this.#noteWork(self, fields)) return proceed(...args);
      const { acknowledging, unacknowledged } = this.#stateOf(self);
      if (acknowledging.has(fields.consumerTag)) {
        const call = kit.host.undeclared.enter('amqplib message', UNACKNOWLEDGED);
        unacknowledged.set(fields.deliveryTag, call);
      }
      const result = proceed(...args);
      if (types.isPromise(result)) this.#release(self, fields.deliveryTag);
      return this.#workOf(self.connection).watch(`message ${fields.routingKey}`, result);
    });
    kit.patch(definerOf(channel, 'ack'), 'ack', (proceed, args, self) => {
      // The message may have come before we saw the channel, and its ack would fetch the next.
      const fields = args[0]?.fields;
      if (fields && this.#noteWork(self, fields))
        this.#stateOf(self).acknowledging.add(fields.consumerTag);
      return proceed(...args);
    });
    kit.patch(definerOf(channel, 'sendImmediately'), 'sendImmediately', (proceed, args, self) => {
      const result = proceed(...args);
      const { deliveryTag, multiple, noLocal, noAck } = args[1];
      // Only the request for a consumer has `noLocal`. The answer has its tag, whoever has wrapped its callback.
      const { reply } = self;
      if (noLocal !== undefined && !noAck && reply) {
        self.reply = (error, frame) => {
          if (frame) this.#stateOf(self).acknowledging.add(frame.fields.consumerTag);
          reply(error, frame);
        };
      }
      if (deliveryTag !== undefined) this.#release(self, deliveryTag, multiple);
      return result;
    });
    kit.patch(definerOf(channel, 'sendMessage'), 'sendMessage', (proceed, args) => {
      const { replyTo } = args[1];
      if (replyTo && !isNamedByBroker(replyTo)) this.#replyQueues.add(replyTo);
      return proceed(...args);
    });
  }

  /** Notes what a message tells of its consumer, and gives whether that one gets work. */
  #noteWork(channel: Channel, { consumerTag, routingKey }: Delivery): boolean {
    const callback = channel.consumers.get(consumerTag);
    if (!callback) return false;
    const isReply = isNamedByBroker(routingKey) || this.#replyQueues.delete(routingKey);
    if (isReply) this.#roles.set(callback, 'replies');
    if (this.#roles.get(callback) === 'replies') return false;
    this.#roles.set(callback, 'work');
    if (this.#kit.isStopping && this.#found.has(channel.connection)) {
      this.#workOf(channel.connection).watch('cancel', this.#cancelIfWork(channel, consumerTag));
    }
    return true;
  }

  async #cancelIfWork(channel: Channel, tag: string): Promise<void> {
    const { cancelled } = this.#stateOf(channel);
    if (cancelled.has(tag) || this.#roles.get(channel.consumers.get(tag)!) !== 'work') return;
    cancelled.add(tag);
    try {
      await new Promise((done) => {
        const result = channel.cancel(tag, done);
        if (types.isPromise(result)) done(result);
      });
    } catch {
      // The channel has closed, and its consumers have gone with it.
    }
  }

  #stateOf(channel: Channel): ChannelState {
    if (!this.#channels.has(channel)) {
      this.#channels.set(channel, new ChannelState());
      channel.once('close', () => this.#release(channel, 0, true));
    }
    return this.#channels.get(channel)!;
  }

  /** With `multiple` it takes all earlier messages too, and the tag 0 stands for all. */
  #release(channel: Channel, deliveryTag: number, multiple = false): void {
    const calls = this.#stateOf(channel).unacknowledged;
    for (const tag of multiple ? calls.keys() : [deliveryTag]) {
      if (!calls.has(tag) || (deliveryTag > 0 && tag > deliveryTag)) return;
      this.#kit.host.undeclared.leave(calls.get(tag)!);
      calls.delete(tag);
    }
  }

  #workOf(connection: Connection): InFlight {
    if (!this.#work.has(connection)) this.#work.set(connection, new InFlight());
    return this.#work.get(connection)!;
  }
}

/** A message that is sent straight to such a queue, or to the pseudo-queue `amq.rabbitmq.reply-to`, is a reply. */
const isNamedByBroker = (queue: string): boolean => queue.startsWith('amq.');
