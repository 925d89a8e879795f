import { types } from 'node:util';
import type { CallSubject } from '../calls/undeclared-calls.js';
import { InFlight, type Call } from '../tracking/in-flight.js';
import { definerOf, hasMethods } from '../util/shape.js';
import { ignore } from '../util/waiters.js';
import { defineIntegration, type Kit } from './integration.js';
import { requireMembers } from './members.js';

interface Delivery {
  readonly consumerTag: string;
  readonly deliveryTag: number;
  readonly routingKey: string;
}

/** A channel of amqplib's promise API or of its callback API. */
interface Channel {
  readonly connection: Connection;
  /** The callback of each consumer, by its tag. */
  readonly consumers: Pick<Map<string, object>, 'get' | 'keys'>;
  /** The callback for the broker's answer to the request that is being sent. */
  reply?: (error: unknown, frame?: { readonly fields: Delivery }) => void;
  /**
   * Calls a consumer's callback, and returns its result. `message` is null if the broker has cancelled the
   * consumer.
   */
  dispatchMessage(fields: Delivery, message: object | null): unknown;
  /** Every publish goes through this method. */
  sendMessage(fields: unknown, properties: { replyTo?: string }, content: unknown): boolean;
  /** Every ack, nack and reject goes through this method, and so does every request to start a consumer. */
  sendImmediately(
    method: unknown,
    fields: { deliveryTag?: number; multiple?: boolean; noLocal?: boolean; noAck?: boolean },
  ): unknown;
  ack(message: { readonly fields: Delivery }, ...rest: unknown[]): unknown;
  /** The broker confirms a cancel even for a tag that no longer exists. */
  cancel(consumerTag: string, done: (error: unknown) => void): unknown;
  once(event: 'close', listener: () => void): unknown;
}

interface Connection {
  readonly channels: readonly ({ readonly channel: object } | null)[];
  /** Gives a new channel its number. */
  freshChannel(channel: Channel, ...rest: unknown[]): number;
  once?(event: 'close', listener: () => void): unknown;
}

/** The manager of amqp-connection-manager, which connects by itself, at any time. */
interface Manager {
  readonly connection?: Model;
  prependListener(event: 'connect', listener: (event: { connection: Model }) => void): unknown;
}

/** What amqplib's `connect()` returns. */
type Model = { readonly connection: Connection };

/** What we know of one channel's consumers and messages. */
class ChannelState {
  /** The tags of the consumers that we have cancelled. */
  readonly cancelled = new Set<string>();
  /** The tags of the consumers that are known to acknowledge their messages. */
  readonly acknowledging = new Set<string>();
  /** The messages that are counted until their ack, by delivery tag. */
  readonly unacknowledged = new Map<number, Call>();
}

/**
 * Describes a message that is counted until its ack. A wrapper, such as a tracer's, may drop the promise of a
 * consumer's callback, and then only the ack shows when the message is done. Such a message counts as
 * undeclared work, because it may also be waiting in a batch that only a hook acknowledges.
 */
const UNACKNOWLEDGED: CallSubject = { kind: 'call' };

/** The broker confirms the cancel of a consumer that does not exist, which makes that a ping. */
export const NO_SUCH_TAG = 'nestjs-predestroy ping';

const CHANNEL_SHAPE = ['handleDelivery', 'unregisterConsumer'];

/** A connection's channels. The first slot holds the connection's own control channel, which is left out. */
const channelsOf = ({ channels }: Connection): Channel[] =>
  channels
    .map((slot) => slot?.channel)
    .filter((one): one is Channel => hasMethods(one, CHANNEL_SHAPE));

/** Consumers are cancelled at the trigger. Their channels stay open for acks, replies and publishing. */
export const amqplib = defineIntegration({
  option: 'amqplib',
  package: 'amqplib',
  versions: '0.10 to 2.4',
  setUp(kit) {
    const consumers = new Consumers(kit);
    kit.onHeld<Channel>(CHANNEL_SHAPE, ({ connection }, name) => consumers.drain(connection, name));
    kit.onHeld<Connection>(['freshChannel', 'releaseChannel'], (connection, name) =>
      consumers.drain(connection, name),
    );
    const managerShape = ['createChannel', 'isConnected', 'reconnect'];
    kit.onHeld<Manager>(managerShape, (manager, name) => {
      const drain = ({ connection }: { connection?: Model }): void =>
        connection && kit.attempt(() => consumers.drain(connection.connection, name));
      manager.prependListener('connect', drain);
      drain(manager);
    });
  },
});

/**
 * Cancels the consumers of amqplib connections, and counts their messages.
 *
 * A consumer that gets the replies to this process's requests is left alone, because draining work waits for
 * those replies. Only its messages show which kind a consumer is. So a consumer that has had no message yet
 * is cancelled only when its first message arrives.
 */
class Consumers {
  readonly #kit: Kit;
  /** What each consumer has turned out to receive, keyed by the consumer's callback. */
  readonly #roles = new WeakMap<object, 'work' | 'replies'>();
  /** The queues that requests have named in `replyTo`. Each is listed until a reply has come from it. */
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
    for (const channel of channelsOf(connection)) this.#patchClassOf(channel);
    this.#kit.patch(connection, 'freshChannel', (proceed, args) => {
      this.#kit.attempt(() => this.#patchClassOf(args[0]));
      return proceed(...args);
    });
    const source = this.#kit.addSource({
      name: `amqplib ${name}`,
      work: this.#workOf(connection),
      stop: () => Promise.all(consumers().map((one) => this.#cancelIfWork(...one))),
      ping: () => channelsOf(connection)[0]?.cancel(NO_SUCH_TAG, ignore),
    });
    this.#found.add(connection);
    // amqp-connection-manager makes a new connection each time it reconnects, so remove the old one's source.
    connection.once?.('close', () => this.#kit.host.registry.removeSource(source));
  }

  /**
   * Patches the channel's class and not the instance, because the channels of a reconnection may be found
   * only at the trigger.
   */
  #patchClassOf(channel: Channel): void {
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
      // If the callback returns a promise, that promise is counted, and the ack is not needed.
      if (types.isPromise(result)) this.#release(self, fields.deliveryTag);
      return this.#workOf(self.connection).watch(`message ${fields.routingKey}`, result);
    });
    kit.patch(definerOf(channel, 'ack'), 'ack', (proceed, args, self) => {
      // The message may have arrived before we found the channel. Its consumer must be noted here too,
      // because the ack would make the broker send the next message.
      const fields = args[0]?.fields;
      if (fields && this.#noteWork(self, fields))
        this.#stateOf(self).acknowledging.add(fields.consumerTag);
      return proceed(...args);
    });
    kit.patch(definerOf(channel, 'sendImmediately'), 'sendImmediately', (proceed, args, self) => {
      const result = proceed(...args);
      const { deliveryTag, multiple, noLocal, noAck } = args[1];
      // Only the request to start a consumer has `noLocal`. The broker's answer has the consumer's tag, so
      // this works no matter who has wrapped the consumer's callback.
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

  /**
   * Learns from a message whether its consumer receives work or replies, and returns true for work. During a
   * shutdown, it also cancels a consumer that receives work.
   */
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

  /**
   * Stops counting an unacknowledged message. With `multiple`, all earlier messages are released too, and the
   * tag 0 stands for all messages.
   */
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

/**
 * Whether the broker has named the queue. A message that is sent straight to such a queue, or to the
 * pseudo-queue `amq.rabbitmq.reply-to`, is a reply.
 */
const isNamedByBroker = (queue: string): boolean => queue.startsWith('amq.');
