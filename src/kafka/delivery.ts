import type { Log } from '../core/log.js';
import { backOff } from '../util/back-off.js';
import { pause } from '../util/clock.js';
import { formatMs, messageOf } from '../util/text.js';
import type { KafkaRecord, PumpSettings } from './options.js';

export interface Delivery {
  readonly record: KafkaRecord;
  readonly label: string;
  /** Fires when the shutdown has no more time for the message. */
  readonly signal: AbortSignal;
  /** Whether the message is still ours to handle. */
  isWanted(): boolean;
  /** Set while it is unclear whose partition this will be. */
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

/** Rejects only if the executor has been shut down, which is no fault of the message. */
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
