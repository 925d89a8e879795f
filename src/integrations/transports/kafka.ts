import { Phase } from '../../engine/phase.js';
import type { Transport } from './transport.js';

interface ServerKafka {
  readonly consumer: { stop(): Promise<void> };
}

/** The consumer finishes the message in hand and commits it. The producer stays up for replies. */
export const kafka: Transport<ServerKafka> = {
  name: 'kafka',
  phase: Phase.Announce,
  prepare: (server) => ({
    reliesOn: () => [server.consumer, 'stop'],
    stop: () => server.consumer.stop(),
  }),
};
