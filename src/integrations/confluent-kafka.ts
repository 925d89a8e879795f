import { AsyncResource } from 'node:async_hooks';
import { waitWhile } from '../tracking/entry.js';
import { nextTurn, settlesWithin } from '../util/clock.js';
import { formatMs } from '../util/text.js';
import { defineIntegration } from './integration.js';

/** How long the last commit and the leaving of the group may take. They are two round trips. */
const LEAVE_MS = 2000;

/** The members that we use of a consumer of the KafkaJS-compatible API. */
interface Consumer {
  /** Throws unless the consumer is connected. After `disconnect()` it is so until the handlers have ended. */
  assignment(): unknown;
  /**
   * Stops fetching, awaits the handlers, commits and leaves the group. A second call does nothing, but if it
   * is made while the first awaits the handlers, it never settles.
   */
  disconnect(): Promise<void>;
}

/**
 * A consumer is disconnected at the trigger, and nothing is patched. `pause()` would not do: it does not tell
 * when the handlers have ended, and it keeps the current batch from being committed.
 */
export const confluentKafka = defineIntegration({
  option: 'confluentKafka',
  package: '@confluentinc/kafka-javascript',
  versions: '1.0 to 1.11',
  setUp(kit) {
    // A handler may begin the shutdown. In its async context, `disconnect()` would not wait for the handlers.
    const disconnect = AsyncResource.bind((consumer: Consumer) => consumer.disconnect());

    kit.onHeld<Consumer>(['assignment', 'committed', 'run'], (consumer, field, holder) => {
      const name = `kafka ${field}`;
      async function stop(): Promise<void> {
        // The holder's own hook is running, and may still commit before it disconnects.
        if (holder && kit.host.registry.stopFirst.has(holder)) return;
        // If the application disconnects at the trigger too, its call must be the first, which settles.
        await nextTurn();
        const disconnected = disconnect(consumer);
        await Promise.race([disconnected, waitWhile(() => isConnected(consumer))]);
        if (await settlesWithin(disconnected, LEAVE_MS)) return disconnected;
        kit.host.log.warn(
          `${name}: the handlers have ended, but disconnect() has not within ${formatMs(LEAVE_MS)}. Either ` +
            'the broker is slow to take the last commit, or your own disconnect() came first. You can ' +
            'leave that call to onModuleDestroy().',
        );
      }
      kit.addSource({ name, subject: consumer, stop, stopName: 'its handlers' });
    });
  },
});

function isConnected(consumer: Consumer): boolean {
  try {
    consumer.assignment();
    return true;
  } catch {
    return false;
  }
}
