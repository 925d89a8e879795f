import { Log } from '../core/log.js';
import type { ShutdownService } from '../service/shutdown.service.js';
import type { WorkSource } from '../service/work-source.js';
import { pause, settlesWithin, systemClock } from '../util/clock.js';
import { messageOf } from '../util/text.js';
import { onAbort, Waiters } from '../util/waiters.js';
import { Assignment, type Claim } from './assignment.js';
import type { KafkaBatchPayload, KafkaMessage } from './consumer.js';
import { deliver } from './delivery.js';
import { pumpSettings, type KafkaPumpOptions, type PumpSettings } from './options.js';

/** How often a heartbeat is offered while the pump waits. kafkajs sends one only when it is due. */
const HEARTBEAT_MS = 100;
/** How long the pump delays a rebalance at most, so that its pending messages can finish. */
const HAND_OVER_MS = 3000;

/**
 * Feeds a Kafka consumer's messages to an executor, and commits finished work only. At shutdown it
 * stops fetching, finishes what it has fetched, commits and disconnects, before the database closes.
 * Resolves once the consumer has joined its group.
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

class Pump {
  readonly #shutdown: ShutdownService;
  readonly #settings: PumpSettings;
  readonly #assignment: Assignment;
  readonly #source: WorkSource;
  readonly #log = new Log();
  /**
   * A lane is a series of messages that must be handled in order (see `ordering`). For each claim and lane,
   * this holds the promise of the latest message, which gives whether that message was finished.
   */
  readonly #lanes = new WeakMap<Claim, Map<string, Promise<boolean>>>();
  readonly #oneFinished = new Waiters();
  readonly #closing = new AbortController();
  /** How many messages have been pulled and are still queued or being handled. */
  #pending = 0;

  constructor(shutdown: ShutdownService, settings: PumpSettings) {
    this.#shutdown = shutdown;
    this.#settings = settings;
    shutdown.host.registry.claim(settings.consumer);
    this.#assignment = new Assignment(settings.consumer);
    this.#source = shutdown.addSource({
      name: settings.name,
      // The consumer is only paused. A stopped consumer could neither commit nor keep its partitions.
      stop: () => this.#pause(this.#assignment.topics),
      finish: () => this.#finish(),
    });
  }

  async start(): Promise<void> {
    const { consumer, topics, fromBeginning, name } = this.#settings;
    consumer.on('consumer.crash', ({ payload: { error, restart } }) => {
      if (!restart) this.#fail(`${name}: the consumer has crashed for good`, error);
    });
    await this.#source.track('joining the group', async () => {
      await consumer.connect();
      await consumer.subscribe({ topics: [...topics], fromBeginning });
      await consumer.run({
        autoCommit: false,
        eachBatchAutoResolve: false,
        eachBatch: (payload) =>
          this.#pull(payload).catch((error: unknown) => this.#handOver(error)),
      });
    });
    void this.#commitRegularly();
  }

  async #pull(payload: KafkaBatchPayload): Promise<void> {
    const { topic, partition, messages } = payload.batch;
    for (const message of messages) {
      await this.#waitForRoom(payload);
      if (this.#shutdown.stopping.aborted) return this.#pause([topic]);
      if (!payload.isRunning() || payload.isStale()) return;
      const offset = BigInt(message.offset);
      const claim = await this.#assignment.claim(topic, partition, offset);
      if (!claim || this.#shutdown.stopping.aborted) return;
      if (offset >= claim.offsets.next) this.#accept(claim, message, offset);
      // `resolveOffset()` moves the place from which kafkajs fetches, and commits nothing.
      payload.resolveOffset(message.offset);
    }
  }

  /**
   * Handles an error of `#pull()`. If a heartbeat has reported a rebalance, the pending messages get some
   * time to finish and are committed before the error is rethrown, since kafkajs joins the rebalance as soon
   * as the error reaches it.
   */
  async #handOver(error: unknown): Promise<never> {
    if ((error as { type?: unknown } | undefined)?.type !== 'REBALANCE_IN_PROGRESS') throw error;
    const giveUpAt = systemClock.now() + HAND_OVER_MS;
    while (this.#pending > 0 && systemClock.now() < giveUpAt) {
      await settlesWithin(this.#oneFinished.wait(), HEARTBEAT_MS);
    }
    await this.#commit();
    throw error;
  }

  /**
   * Waits until another message fits. This is back-pressure: kafkajs fetches no more while `eachBatch` runs.
   */
  async #waitForRoom({ heartbeat }: KafkaBatchPayload): Promise<void> {
    const { executor, maxPending } = this.#settings;
    await heartbeat();
    while ((this.#pending >= maxPending || executor.isFull) && !this.#shutdown.stopping.aborted) {
      await settlesWithin(this.#oneFinished.wait(), HEARTBEAT_MS);
      await heartbeat();
    }
  }

  #accept(claim: Claim, message: KafkaMessage, offset: bigint): void {
    const { topic, partition } = claim;
    const label = `${topic}[${partition}]@${message.offset}`;
    const lanes = this.#lanes.get(claim) ?? new Map<string, Promise<boolean>>();
    this.#lanes.set(claim, lanes);
    const lane = this.#laneOf(message) ?? label;
    const predecessor = lanes.get(lane) ?? true;

    const handle = async (signal: AbortSignal): Promise<boolean> => {
      const isWanted = (): boolean => !claim.isLost && !signal.aborted;
      // If the previous message of the lane was not finished, it will be read again, and this message must
      // not overtake it.
      if (!(await predecessor) || !isWanted()) return false;
      try {
        const rebalance = (): Promise<void> | undefined => this.#assignment.rebalance;
        const record = { topic, partition, message };
        return await deliver(
          { record, label, signal, isWanted, rebalance },
          this.#settings,
          this.#log,
        );
      } catch (error) {
        if (isWanted())
          this.#fail(`${this.#settings.name}: ${label} failed and stays uncommitted`, error);
        return false;
      }
    };

    claim.offsets.pulled(offset);
    this.#pending++;
    const finished = this.#source.track(label, async (signal) => {
      // When time is up the wait ends at once, so that what has finished is still committed.
      const timeIsUp = new Promise<false>((resolve) => onAbort(signal, () => resolve(false)));
      const isFinished = await Promise.race([handle(signal), timeIsUp]);
      if (isFinished) claim.offsets.finished(offset);
      if (isFinished && lanes.get(lane) === finished) lanes.delete(lane);
      // Commit as soon as nothing is pending: an idle pump would hear of a rebalance too late to commit.
      if (--this.#pending === 0 && !this.#shutdown.stopping.aborted) void this.#commit();
      this.#oneFinished.wake();
      return isFinished;
    });
    lanes.set(lane, finished);
  }

  #laneOf({ key }: KafkaMessage): string | undefined {
    const { ordering } = this.#settings;
    if (ordering === 'partition') return 'all';
    return ordering === 'key' && key ? `key ${key.toString('latin1')}` : undefined;
  }

  #pause(topics: readonly string[]): void {
    if (topics.length > 0) this.#settings.consumer.pause(topics.map((topic) => ({ topic })));
  }

  async #commitRegularly(): Promise<void> {
    const { commitInterval } = this.#settings;
    const { signal } = this.#closing;
    for (
      await pause(commitInterval, signal);
      !signal.aborted;
      await pause(commitInterval, signal)
    ) {
      await this.#commit();
    }
  }

  #commit(): Promise<void> {
    return this.#assignment.commit().catch((error: unknown) => {
      this.#log.warn(
        `${this.#settings.name}: a commit failed, and will be tried again: ${messageOf(error)}`,
      );
    });
  }

  async #finish(): Promise<void> {
    this.#closing.abort();
    try {
      await this.#assignment.commit();
    } finally {
      await this.#settings.consumer.disconnect();
    }
  }

  #fail(what: string, cause: unknown): void {
    this.#shutdown.fail(new Error(`${what}: ${messageOf(cause)}`, { cause }));
  }
}
