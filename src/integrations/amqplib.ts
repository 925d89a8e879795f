import { types } from 'node:util';
import { InFlight, type Call } from '../tracking/in-flight.js';
import type { PackageWork } from '../tracking/package-calls.js';
import { definerOf, hasMethods } from '../util/shape.js';
import { defineIntegration, type Kit } from './integration.js';
import type { Members } from './members.js';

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
  consume(
    queue: string,
    callback: object,
    options?: { noAck?: boolean },
    ...rest: unknown[]
  ): unknown;
  /** Called when the broker has confirmed a consumer. */
  registerConsumer(...args: unknown[]): void;
  /** Calls a consumer, and gives its result. There is no message if the broker has cancelled it. */
  dispatchMessage(fields: Delivery, message: object | null): unknown;
  /** Every publish ends here. */
  sendMessage(fields: unknown, properties: { replyTo?: string }, content: unknown): boolean;
  /** Every ack, nack and reject ends here. */
  sendImmediately(method: unknown, fields: { deliveryTag?: number; multiple?: boolean }): unknown;
  ack(message: { readonly fields: Delivery }, ...rest: unknown[]): unknown;
  /** The broker confirms it for a tag that is gone, too. */
  cancel(consumerTag: string, done: (error: unknown) => void): unknown;
  once(event: 'close', listener: () => void): unknown;
}

interface Connection {
  readonly channels: readonly ({ readonly channel: object } | null)[];
  /** Gives a new channel its number. */
  freshChannel(channel: Channel, ...rest: unknown[]): number;
}

const CONNECTION: Members<Connection> = { channels: 'array', freshChannel: 'function' };
const CHANNEL: Members<Channel> = {
  connection: CONNECTION,
  consumers: { get: 'function', keys: 'function' },
  consume: 'function',
  registerConsumer: 'function',
  dispatchMessage: 'function',
  sendMessage: 'function',
  sendImmediately: 'function',
  ack: 'function',
  cancel: 'function',
  once: 'function',
};

/** A callback that returns no promise may keep a message for a batch, which only a hook acknowledges. */
const UNACKNOWLEDGED: PackageWork = { kind: 'unanswered' };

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
    kit.onHeld<Channel>(IS_CHANNEL, CHANNEL, ({ connection }, name) =>
      consumers.drain(connection, name),
    );
    kit.onHeld<Connection>(['freshChannel', 'releaseChannel'], CONNECTION, (connection, name) =>
      consumers.drain(connection, name),
    );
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
  readonly #acknowledging = new WeakSet<object>();
  /** The queues that requests have named in `replyTo`, each until a reply has come from it. */
  readonly #replyQueues = new Set<string>();
  /** For each connection that was found, what adds its source. */
  readonly #sources = new WeakMap<Connection, () => unknown>();
  readonly #cancelled = new WeakMap<Channel, Set<string>>();
  readonly #work = new WeakMap<Connection, InFlight>();
  /** By their delivery tags. */
  readonly #unacknowledged = new WeakMap<Channel, Map<number, Call>>();

  constructor(kit: Kit) {
    this.#kit = kit;
  }

  /** Drains all channels of a connection, also those that it opens later. */
  drain(connection: Connection, name: string): void {
    if (this.#sources.has(connection)) return;
    const consumers = (): [Channel, string][] =>
      channelsOf(connection).flatMap((channel) =>
        [...channel.consumers.keys()].map((tag): [Channel, string] => [channel, tag]),
      );
    for (const channel of channelsOf(connection)) this.#followClassOf(channel);
    this.#kit.patch(connection, 'freshChannel', (proceed, args) => {
      this.#kit.attempt(() => this.#followClassOf(args[0]));
      return proceed(...args);
    });
    const addSource = this.#kit.lazySource({
      name: `amqplib ${name}`,
      work: this.#workOf(connection),
      stop: () => Promise.all(consumers().map((one) => this.#cancelIfWork(...one))),
    });
    if (consumers().length > 0) addSource();
    this.#sources.set(connection, addSource);
  }

  /** On the class, since the channels of a reconnection are found only at the trigger. */
  #followClassOf(channel: Channel): void {
    const kit = this.#kit;
    kit.require(channel, CHANNEL);
    kit.patch(definerOf(channel, 'registerConsumer'), 'registerConsumer', (proceed, args, self) => {
      proceed(...args);
      this.#sources.get(self.connection)?.();
    });
    kit.patch(definerOf(channel, 'consume'), 'consume', (proceed, args) => {
      const [, callback, options] = args;
      if (typeof callback === 'function' && !options?.noAck) this.#acknowledging.add(callback);
      return proceed(...args);
    });
    kit.patch(definerOf(channel, 'dispatchMessage'), 'dispatchMessage', (proceed, args, self) => {
      const [fields, message] = args;
      const callback = message && this.#noteWork(self, fields);
      if (!callback) return proceed(...args);
      if (this.#acknowledging.has(callback)) this.#awaitAck(self, fields.deliveryTag);
      const result = proceed(...args);
      if (types.isPromise(result)) this.#release(self, fields.deliveryTag);
      return this.#workOf(self.connection).watch(`message ${fields.routingKey}`, result);
    });
    kit.patch(definerOf(channel, 'ack'), 'ack', (proceed, args, self) => {
      // The message may have come before we saw the channel, and its ack would fetch the next.
      const callback = args[0]?.fields && this.#noteWork(self, args[0].fields);
      if (callback) this.#acknowledging.add(callback);
      return proceed(...args);
    });
    kit.patch(definerOf(channel, 'sendImmediately'), 'sendImmediately', (proceed, args, self) => {
      const result = proceed(...args);
      const { deliveryTag, multiple } = args[1];
      if (deliveryTag !== undefined) this.#release(self, deliveryTag, multiple);
      return result;
    });
    kit.patch(definerOf(channel, 'sendMessage'), 'sendMessage', (proceed, args) => {
      const { replyTo } = args[1];
      if (replyTo && !isNamedByBroker(replyTo)) this.#replyQueues.add(replyTo);
      return proceed(...args);
    });
  }

  /** Notes what a message tells of its consumer, and gives that one's callback if it gets work. */
  #noteWork(channel: Channel, { consumerTag, routingKey }: Delivery): object | undefined {
    const callback = channel.consumers.get(consumerTag);
    if (!callback) return undefined;
    const isReply = isNamedByBroker(routingKey) || this.#replyQueues.delete(routingKey);
    if (isReply) this.#roles.set(callback, 'replies');
    if (this.#roles.get(callback) === 'replies') return undefined;
    this.#roles.set(callback, 'work');
    if (this.#kit.isStopping && this.#sources.has(channel.connection)) {
      this.#workOf(channel.connection).watch('cancel', this.#cancelIfWork(channel, consumerTag));
    }
    return callback;
  }

  async #cancelIfWork(channel: Channel, tag: string): Promise<void> {
    const cancelled = this.#cancelled.get(channel) ?? new Set();
    if (cancelled.has(tag) || this.#roles.get(channel.consumers.get(tag)!) !== 'work') return;
    this.#cancelled.set(channel, cancelled.add(tag));
    try {
      await new Promise((done) => {
        const result = channel.cancel(tag, done);
        if (types.isPromise(result)) done(result);
      });
    } catch {
      // The channel has closed, and its consumers have gone with it.
    }
  }

  #awaitAck(channel: Channel, deliveryTag: number): void {
    if (!this.#unacknowledged.has(channel)) {
      this.#unacknowledged.set(channel, new Map());
      channel.once('close', () => this.#release(channel, 0, true));
    }
    const call = this.#kit.host.undeclared.enter('amqplib message', UNACKNOWLEDGED);
    this.#unacknowledged.get(channel)!.set(deliveryTag, call);
  }

  /** With `multiple` it takes all earlier messages too, and the tag 0 stands for all. */
  #release(channel: Channel, deliveryTag: number, multiple = false): void {
    const calls = this.#unacknowledged.get(channel);
    if (!calls) return;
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
