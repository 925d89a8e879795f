import { settlesWithin } from '../util/clock.js';
import { ignore } from '../util/waiters.js';
import type { Adapter, AdapterHost } from './adapter.js';
import type { KafkaBatchPayload, KafkajsConsumer } from './consumer.js';

/** How long the pump delays a rebalance at most, so that its pending messages can finish. */
const HAND_OVER_MS = 3000;

/** Adapts a consumer of kafkajs 2, whose events tell all that the group does. */
export function adaptKafkajs(consumer: KafkajsConsumer, host: AdapterHost): Adapter {
  const { assignment } = host;
  /** Empty until the group is joined, and after a crash. `pause()` would throw then. */
  let topics: string[] = [];
  /** The latest batch since the join. It tells of a crash well before the event does. */
  let latest: KafkaBatchPayload | undefined;
  const pause = (): unknown =>
    topics.length > 0 && consumer.pause(topics.map((topic) => ({ topic })));

  consumer.on('consumer.group_join', ({ payload: { memberAssignment } }) => {
    topics = Object.keys(memberAssignment);
    latest = undefined;
    // A consumer that has crashed joins with no `rebalancing` event.
    assignment.beginRebalance();
    assignment.joined(
      topics.flatMap((topic) =>
        memberAssignment[topic]!.map((partition) => ({ topic, partition })),
      ),
    );
  });
  // kafkajs looks its coordinator up before it joins the group again, so this commit arrives before the join.
  consumer.on('consumer.rebalancing', () => {
    assignment.beginRebalance();
    assignment.commit().catch(ignore);
  });
  consumer.on('consumer.crash', ({ payload: { error, restart } }) => {
    topics = [];
    assignment.endRebalance();
    if (!restart) host.fail('the consumer has crashed for good', error);
  });

  async function eachBatch(payload: KafkaBatchPayload): Promise<void> {
    try {
      await host.pull((latest = payload));
      // The group may have given the consumer another topic since it was paused.
      if (host.stopping.aborted) pause();
    } catch (error) {
      // kafkajs joins a rebalance as soon as the heartbeat's error reaches it. So the pending messages get
      // some time to finish first, and are committed.
      if ((error as { type?: unknown } | undefined)?.type !== 'REBALANCE_IN_PROGRESS') throw error;
      await settlesWithin(host.idle(), HAND_OVER_MS);
      await assignment.commit().catch(ignore);
      throw error;
    }
  }

  return {
    run: () => consumer.run({ autoCommit: false, eachBatchAutoResolve: false, eachBatch }),
    // A stopped consumer could neither commit nor keep its partitions.
    pause,
    async commit(offsets) {
      await consumer.commitOffsets(offsets);
      // A consumer that does not run drops a commit in silence.
      if (topics.length === 0 || latest?.isRunning() === false) {
        throw new Error('The consumer has crashed, and cannot commit.');
      }
    },
    disconnect: () => consumer.disconnect(),
  };
}
