import { types } from 'node:util';
import { InFlight, type Call } from '../tracking/in-flight.js';
import type { PackageWork } from '../tracking/package-calls.js';
import { definerOf, hasMethods, peek } from '../util/shape.js';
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
  /** Calls a consumer, and gives its result. There is no message if the broker has cancelled it. */
  dispatchMessage(fields: Delivery, message: object | null): unknown;
  /** Every publish ends here. */
  sendMessage(fields: unknown, properties: { replyTo?: string }, content: unknown): boolean;
  /** Every ack, nack and reject ends here. */
  sendImmediately(method: unknown, fields: { deliveryTag?: number; multiple?: boolean }): unknown;
  ack(message: { readonly fields: Delivery }, ...rest: unknown[]): unknown;
  /** The broker confirms it for a tag that is gone, too. */
  cancel(consumerTag: string, done: () => void): unknown;
  once(event: 'close', listener: () => void): unknown;
}

interface Connection {
  readonly channels: readonly ({ readonly channel: Channel } | null)[];
}

const CHANNEL: Members<Channel> = {
  connection: { channels: 'array' },
  consumers: { get: 'function', keys: 'function' },
  dispatchMessage: 'function',
  sendMessage: 'function',
  sendImmediately: 'function',
  ack: 'function',
  cancel: 'function',
  once: 'function',
};

/** A callback that returns no promise may keep a message for a batch, which only a hook acknowledges. */
const UNACKNOWLEDGED: PackageWork = { kind: 'unanswered' };

function isConsuming(channel: unknown): boolean {
  if (!hasMethods(channel, ['registerConsumer', 'dispatchMessage'])) return false;
  const consumers = peek(channel, 'consumers') as object;
  return (types.isMap(consumers) ? consumers.size : Object.keys(consumers).length) > 0;
}

const consumingChannelsOf = ({ channels }: Connection): Channel[] =>
  channels.flatMap((slot) => (isConsuming(slot?.channel) ? slot!.channel : []));

/** Consumers are cancelled at the trigger. Their channels stay open for acks, replies and publishing. */
export const amqplib = defineIntegration({
  option: 'amqplib',
  package: 'amqplib',
  versions: '0.10 to 2.4',
  setUp(kit) {
    const consumers = new Consumers(kit);
    kit.onHeld<Channel>(isConsuming, CHANNEL, (channel, name) => consumers.drain(channel, name));
    kit.onHeld<Connection>(
      (connection) =>
        hasMethods(connection, ['freshChannel', 'releaseChannel']) &&
        consumingChannelsOf(connection as Connection).length > 0,
      CHANNEL.connection as Members<Connection>,
      (connection, name) => {
        const channel = consumingChannelsOf(connection)[0]!;
        kit.require(channel, CHANNEL);
        consumers.drain(channel, name);
      },
    );
  },
});

/**
 * amqplib keeps neither the queue nor the options of a consumer, so its messages must tell what it is.
 * One that gets the replies to this process's requests is left alone, as draining work waits for
 * those. So one that has had no message yet is cancelled only by its first.
 */
class Consumers {
  readonly #kit: Kit;
  /** By the consumer's callback. */
  readonly #roles = new WeakMap<object, 'work' | 'replies'>();
  readonly #acknowledging = new WeakSet<object>();
  /** The queues that requests have named in `replyTo`, each until a reply has come from it. */
  readonly #replyQueues = new Set<string>();
  readonly #drained = new WeakSet<Connection>();
  readonly #work = new WeakMap<Connection, InFlight>();
  /** By their delivery tags. */
  readonly #unacknowledged = new WeakMap<Channel, Map<number, Call>>();

  constructor(kit: Kit) {
    this.#kit = kit;
  }

  /** Drains all channels of this one's connection. */
  drain(channel: Channel, name: string): void {
    const { connection } = channel;
    if (this.#drained.has(connection)) return;
    this.#followClassOf(channel);
    this.#kit.addSource({
      name: `amqplib ${name}`,
      work: this.#workOf(connection),
      stop: () =>
        Promise.all(
          consumingChannelsOf(connection).flatMap((one) =>
            [...one.consumers.keys()].map((tag) => this.#cancelIfWork(one, tag)),
          ),
        ),
    });
    this.#drained.add(connection);
  }

  /** On the class, since the channels of a reconnection are found only at the trigger. */
  #followClassOf(channel: Channel): void {
    const kit = this.#kit;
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
    const isFirst = !this.#roles.has(callback);
    this.#roles.set(callback, 'work');
    if (isFirst && this.#kit.isStopping && this.#drained.has(channel.connection)) {
      this.#workOf(channel.connection).watch('cancel', this.#cancelIfWork(channel, consumerTag));
    }
    return callback;
  }

  async #cancelIfWork(channel: Channel, tag: string): Promise<void> {
    if (this.#roles.get(channel.consumers.get(tag)!) !== 'work') return;
    try {
      await new Promise<void>((done) => {
        const result = channel.cancel(tag, done);
        if (types.isPromise(result))
          result.then(
            () => done(),
            () => done(),
          );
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
    const call = this.#kit.undeclared.enter('amqplib message', UNACKNOWLEDGED);
    this.#unacknowledged.get(channel)!.set(deliveryTag, call);
  }

  /** With `multiple` it takes all earlier messages too, and the tag 0 stands for all. */
  #release(channel: Channel, deliveryTag: number, multiple = false): void {
    const calls = this.#unacknowledged.get(channel);
    if (!calls) return;
    for (const tag of multiple ? calls.keys() : [deliveryTag]) {
      if (!calls.has(tag) || (deliveryTag > 0 && tag > deliveryTag)) return;
      this.#kit.undeclared.leave(calls.get(tag)!);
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
