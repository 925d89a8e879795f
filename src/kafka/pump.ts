import { Log } from '../core/log.js';
import type { ShutdownService, WorkSource } from '../index.js';
import { pause, settlesWithin } from '../util/clock.js';
import { sharedController } from '../util/shared-controller.js';
import { messageOf } from '../util/text.js';
import { Waiters } from '../util/waiters.js';
import type { Adapter, AdapterHost } from './adapter.js';
import { Assignment, type Claim } from './assignment.js';
import { adaptConfluent } from './confluent.js';
import type { KafkaBatchPayload, KafkaMessage } from './consumer.js';
import { Delivery, type DeliveryHost } from './delivery.js';
import { adaptKafkajs } from './kafkajs.js';
import { pumpSettings, type KafkaPumpOptions, type PumpSettings } from './options.js';

/** How often a heartbeat is offered while the pump waits. kafkajs sends one only when it is due. */
const HEARTBEAT_MS = 100;

/**
 * Feeds a Kafka consumer's messages to an executor, and commits finished work only. At shutdown it
 * stops fetching, finishes what it has fetched, commits and disconnects, before the database closes.
 * Resolves once the consumer runs. One of kafkajs has joined its group by then.
 *
 * @example
 * await startKafkaPump(shutdown, { consumer, topics: ['payments'], executor, handler });
 */
export async function startKafkaPump(
  shutdown: ShutdownService,
  options: KafkaPumpOptions,
): Promise<void> {
  await new Pump(shutdown, pumpSettings(options)).start();
}

class Pump implements AdapterHost, DeliveryHost {
  readonly assignment = new Assignment((offsets) => this.#adapter.commit(offsets));
  readonly log = new Log('KafkaPump');
  readonly stopping: AbortSignal;
  readonly #close = sharedController();
  readonly closing = this.#close.signal;
  readonly #adapter: Adapter;
  readonly #source: WorkSource;
  /**
   * A lane is a series of messages that must be handled in order (see `ordering`). This has each busy lane, with
   * the messages that wait behind its current one.
   */
  readonly #lanes = new Map<string, Delivery[]>();
  readonly #oneFinished = new Waiters();
  /** How many messages have been pulled and are still queued or being handled. */
  #pending = 0;

  constructor(
    private readonly shutdown: ShutdownService,
    readonly settings: PumpSettings,
  ) {
    const { consumer, name } = settings;
    this.stopping = shutdown.stopping;
    shutdown.host.registry.claim(consumer);
    this.#adapter =
      'assignment' in consumer ? adaptConfluent(consumer, this) : adaptKafkajs(consumer, this);
    const stop = (): void => this.#adapter.pause?.();
    this.#source = shutdown.addSource({ name, stop, finish: () => this.#finish() });
  }

  async start(): Promise<void> {
    const { consumer, topics, fromBeginning } = this.settings;
    await this.#source.track('joining the group', async () => {
      await consumer.connect();
      await consumer.subscribe({ topics: [...topics], fromBeginning });
      await this.#adapter.run();
    });
    void this.#commitRegularly();
  }

  async pull(payload: KafkaBatchPayload): Promise<void> {
    const { batch } = payload;
    const { executor, maxPending } = this.settings;
    let claim: Claim | undefined;
    let taken: KafkaMessage | undefined;
    try {
      await payload.heartbeat();
      for (const message of batch.messages) {
        // This is back-pressure: a client hands over no more while `eachBatch` runs.
        while ((this.#pending >= maxPending || executor.isFull) && !this.stopping.aborted) {
          await settlesWithin(this.#oneFinished.wait(), HEARTBEAT_MS);
          await payload.heartbeat();
        }
        if (this.stopping.aborted || !payload.isRunning() || payload.isStale()) return;
        const offset = BigInt(message.offset);
        claim ??= await this.assignment.claim(batch, offset);
        if (!claim || this.stopping.aborted) return;
        if (offset >= claim.offsets.next) this.#accept(claim, message, offset);
        taken = message;
      }
    } finally {
      // `resolveOffset()` moves the place from which the client fetches, and commits nothing.
      if (taken && !payload.isStale()) payload.resolveOffset(taken.offset);
    }
  }

  async idle(): Promise<void> {
    while (this.#pending > 0 && !this.closing.aborted) await this.#oneFinished.wait();
  }

  warn(what: string): void {
    this.log.warn(`${this.settings.name}: ${what}`);
  }

  fail(what: string, cause: unknown): void {
    const message = `${this.settings.name}: ${what}: ${messageOf(cause)}`;
    this.shutdown.fail(new Error(message, { cause }));
  }

  settle(delivery: Delivery, isFinished: boolean): void {
    const { claim, call, lane } = delivery;
    const next = lane ? this.#lanes.get(lane)!.shift() : undefined;
    if (isFinished) claim.offsets.finished(call.subject);
    if (lane && !next) this.#lanes.delete(lane);
    // A message that has not finished will be read again, and the rest of its lane must not overtake it. The
    // application is shutting down then, or else the partition is lost, and its messages are skipped anyway.
    if (isFinished || claim.isLost) next?.start();
    else if (next) queueMicrotask(() => this.settle(next, false));
    this.#source.work.leave(call);
    this.#oneFinished.wake();
    // Commit as soon as nothing is pending: an idle pump would hear of a rebalance too late to commit.
    if (--this.#pending === 0 && !this.stopping.aborted) void this.#commit();
  }

  #accept(claim: Claim, message: KafkaMessage, offset: bigint): void {
    const { topic, partition } = claim;
    const call = this.#source.work.enter(`${claim.key}@${message.offset}`, offset);
    const lane = this.#laneOf(claim, message);
    const delivery = new Delivery(this, claim, { topic, partition, message }, lane, call);
    claim.replaysFrom = undefined;
    claim.offsets.pulled(offset);
    this.#pending++;
    const waiting = lane && this.#lanes.get(lane);
    if (waiting) return void waiting.push(delivery);
    if (lane) this.#lanes.set(lane, []);
    delivery.start();
  }

  #laneOf(claim: Claim, { key }: KafkaMessage): string | undefined {
    const { ordering } = this.settings;
    if (ordering === 'partition') return claim.key;
    return ordering === 'key' && key ? claim.key + key.toString('latin1') : undefined;
  }

  async #commitRegularly(): Promise<void> {
    const { commitInterval } = this.settings;
    while (!this.closing.aborted) {
      await this.#commit();
      await pause(commitInterval, this.closing);
    }
  }

  #commit(): Promise<void> {
    return this.assignment.commit().catch((error: unknown) => {
      if (this.assignment.rebalance) return;
      this.warn(`a commit failed, and will be tried again: ${messageOf(error)}`);
    });
  }

  async #finish(): Promise<void> {
    const { assignment } = this;
    this.#close.abort();
    this.#oneFinished.wake();
    try {
      // A rebalance may refuse the first commit.
      await assignment.commit().catch(() => assignment.rebalance);
      await assignment.commit();
    } finally {
      await this.#adapter.disconnect();
    }
  }
}
