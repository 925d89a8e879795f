import type { Log } from '../core/log.js';
import { backOff } from '../util/back-off.js';
import { pause } from '../util/clock.js';
import { formatMs, messageOf } from '../util/text.js';
import type { KafkaRecord, PumpSettings } from './options.js';

/** One message on its way to the handler. */
export interface Delivery {
  readonly record: KafkaRecord;
  readonly label: string;
  /** Fires when the shutdown has no more time for the message. */
  readonly signal: AbortSignal;
  /** Whether the message should still be handled: its partition is not lost, and its time is not up. */
  isWanted(): boolean;
  /**
   * During a rebalance, while it is unclear who will get the partition, gives a promise for the rebalance's
   * end.
   */
  rebalance(): Promise<void> | undefined;
}

/**
 * Runs the handler in the executor, with retries, and then the dead-letter callback. Gives whether
 * the message is finished, and rejects if it has failed for good.
 */
export async function deliver(
  delivery: Delivery,
  settings: PumpSettings,
  log: Log,
): Promise<boolean> {
  const { record, label, signal } = delivery;
  for (let retry = 1; ; retry++) {
    const outcome = await attempt(delivery, settings);
    if (outcome === 'done') return true;
    if (outcome === 'skipped' || !delivery.isWanted()) return false;

    const { error } = outcome;
    const failure = `${settings.name}: ${label} failed: ${messageOf(error)}`;
    if (retry > settings.retries) {
      if (!settings.onDeadLetter) throw error;
      log.error(`${failure}; it goes to onDeadLetter`, error);
      await settings.onDeadLetter(record, error);
      return true;
    }
    const waitMs = backOff(retry);
    log.warn(`${failure}; retry ${retry} of ${settings.retries} in ${formatMs(waitMs)}`);
    await pause(waitMs, signal);
  }
}

/**
 * Runs the handler once, as a task of the executor. An error of the handler is returned. This rejects only if
 * the executor has been shut down, which is no fault of the message.
 */
async function attempt(
  { record, label, isWanted, rebalance }: Delivery,
  { executor, handler }: PumpSettings,
): Promise<'done' | 'skipped' | { error: unknown }> {
  do await executor.waitForRoom();
  while (executor.isFull);
  const task = async (signal: AbortSignal): ReturnType<typeof attempt> => {
    if (rebalance()) await rebalance();
    if (!isWanted()) return 'skipped';
    try {
      await handler(record, signal);
      return 'done';
    } catch (error) {
      if (signal.aborted) throw error;
      return { error };
    }
  };
  return executor.submit(task, { name: label });
}
