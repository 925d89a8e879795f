import { AsyncResource } from 'node:async_hooks';
import { repeat, systemClock } from '../util/clock.js';
import { ignore, Waiters } from '../util/waiters.js';
import type { Adapter, AdapterHost } from './adapter.js';
import type { ConfluentConsumer, KafkaBatchPayload } from './consumer.js';

const FOLLOW_MS = 100;
/**
 * A consumer has no partitions during a rebalance, but also if the group has none left for it, and nothing
 * tells which. A rebalance takes a few heartbeats of 3 s, so after this time the partitions count as lost.
 */
const REBALANCE_MS = 10_000;
/** How long the broker gets to confirm a commit. The process cannot exit during that wait. */
const CONFIRM_MS = 2000;

/**
 * Adapts a consumer of @confluentinc/kafka-javascript's KafkaJS-compatible API, versions 1.0 to 1.11. It has no
 * events, so its assignment is polled.
 */
export function adaptConfluent(consumer: ConfluentConsumer, host: AdapterHost): Adapter {
  const { assignment } = host;
  const disconnecting = new Waiters();
  const disconnect = disconnecting.wait();
  let stopFollowing = ignore;
  let assignedAt = -Infinity;
  let autoCommits: boolean | undefined;

  function follow(): void {
    try {
      const partitions = consumer.assignment();
      if (partitions.length > 0) assignedAt = systemClock.now();
      else if (systemClock.now() - assignedAt < REBALANCE_MS) return assignment.beginRebalance();
      assignment.joined(partitions);
    } catch {
      // Other code has disconnected the consumer.
      assignment.endRebalance();
    }
  }

  /** Such a consumer commits every offset that is resolved, so only finished messages may be. */
  async function pullAndFinish(payload: KafkaBatchPayload): Promise<void> {
    await host.pull({ ...payload, resolveOffset: ignore });
    await host.idle();
    const position = assignment.offsetsOf(payload.batch)?.position;
    if (position) payload.resolveOffset(String(position - 1n));
  }

  async function eachBatch(payload: KafkaBatchPayload): Promise<void> {
    const { batch } = payload;
    // A batch that does not continue its partition may follow a rebalance that no poll has seen.
    if (BigInt(batch.messages[0]!.offset) < (assignment.offsetsOf(batch)?.next ?? Infinity)) {
      assignment.beginRebalance();
      follow();
    }
    if (autoCommits === undefined && (autoCommits = await hasAutoCommit(payload))) {
      host.warn('each batch must finish before the next. Give the consumer `autoCommit: false`.');
    }
    await (autoCommits ? pullAndFinish(payload) : host.pull(payload));
    // Staying here stops the fetching, and keeps the partitions until the last commit, which `pause()` would not.
    if (host.stopping.aborted) await disconnect;
  }

  return {
    async run() {
      await consumer.run({ eachBatchAutoResolve: false, eachBatch });
      stopFollowing = repeat(FOLLOW_MS, follow);
    },
    async commit(offsets) {
      follow();
      if (assignment.rebalance) throw new Error('The group is rebalancing.');
      // `commitOffsets()` resolves before the broker has answered, and hides a refusal. So the offsets are read
      // back. The client gives `null` for the offset 0.
      await consumer.commitOffsets(offsets);
      const stored = await consumer.committed(offsets, CONFIRM_MS);
      if (stored.some(({ offset }, index) => (offset ?? '0') !== offsets[index]!.offset)) {
        throw new Error('The broker has refused the commit.');
      }
    },
    // A shutdown that a handler has begun runs in the async context of `eachBatch`, where `disconnect()` is not
    // allowed.
    disconnect: AsyncResource.bind(() => {
      stopFollowing();
      disconnecting.wake();
      return consumer.disconnect();
    }),
  };
}

/**
 * Whether the consumer was created with `autoCommit`, which is the default. The client does not show its
 * options, but with that one `commitOffsetsIfNecessary()` has nothing to do, and resolves without any I/O.
 * Call this before any offset is resolved, so that nothing is committed.
 */
async function hasAutoCommit(payload: KafkaBatchPayload): Promise<boolean> {
  const ticked = new Promise<boolean>((resolve) => process.nextTick(resolve, false));
  return Promise.race([payload.commitOffsetsIfNecessary().then(() => true), ticked]);
}
