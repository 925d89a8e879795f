import { Phase } from '../../engine/phase.js';
import { intercept } from '../../nest/internals/intercept.js';
import { countPromise } from '../count.js';
import type { Transport } from './transport.js';

interface Channel {
  consume(...args: unknown[]): Promise<{ consumerTag: string }>;
  cancel(consumerTag: string): Promise<unknown>;
}

interface ServerRMQ {
  readonly channel: { sendToQueue(...args: unknown[]): Promise<unknown> };
  setupChannel(channel: Channel, ...rest: unknown[]): Promise<void>;
}

/** What the broker delivered before the cancel is handled. The channel stays open for acks. */
export const rabbitmq: Transport<ServerRMQ> = {
  name: 'rabbitmq',
  phase: Phase.Announce,
  prepare(server, { source }) {
    let cancel: (() => Promise<unknown>) | undefined;
    let isStopped = false;

    // Nest 11 does not keep the consumer's tag. This runs again after every reconnection.
    if (typeof server.setupChannel === 'function') {
      intercept(server, 'setupChannel', async (proceed, [channel, ...rest]) => {
        if (isStopped) return;
        intercept(channel, 'consume', (consume, args) => {
          const consuming = consume(...args);
          cancel = async () => channel.cancel((await consuming).consumerTag);
          return consuming;
        });
        await proceed(channel, ...rest);
      });
    }

    return {
      reliesOn: () => [typeof server.setupChannel === 'function' && server.channel, 'sendToQueue'],
      stop() {
        isStopped = true;
        // Nor does it wait for the broker to confirm a reply.
        intercept(server.channel, 'sendToQueue', (proceed, args) =>
          countPromise(source, 'reply', proceed(...args)),
        );
        return cancel?.();
      },
    };
  },
};
