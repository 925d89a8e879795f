import * as checks from '../util/option-checks.js';
import { hasMethods } from '../util/shape.js';
import type { KafkaConsumer, KafkaMessage } from './consumer.js';
import { TaskExecutor, type Duration } from '../index.js';

/** A message, with where it comes from. */
export interface KafkaRecord {
  readonly topic: string;
  readonly partition: number;
  readonly message: KafkaMessage;
}

/** The options of `startKafkaPump()`. */
export interface KafkaPumpOptions {
  /**
   * A consumer of kafkajs, or of Confluent's KafkaJS-compatible API. The pump connects it, runs it and
   * disconnects it. Create Confluent's with `autoCommit: false`, or else the pump has to finish each batch
   * before it takes the next.
   */
  readonly consumer: KafkaConsumer;
  /** The topics to subscribe to. */
  readonly topics: readonly (string | RegExp)[];
  /**
   * Whether a group with no committed offset starts at the beginning. Default: at the end. This is for kafkajs
   * only, since Confluent's client takes it as an option of the consumer.
   */
  readonly fromBeginning?: boolean;
  /** Runs the handlers, and so sets their concurrency. */
  readonly executor: TaskExecutor;
  /** The message is finished when this resolves. The signal is that of the executor's task. */
  readonly handler: (record: KafkaRecord, signal: AbortSignal) => unknown;
  /** Names the pump in the log and the report. Default: `kafka` and the topics. */
  readonly name?: string;
  /** Which messages of a partition wait for each other: those of one key (the default), all or none. */
  readonly ordering?: 'key' | 'partition' | 'none';
  /** How often a failed message is tried again, with back-off. Default: 3. */
  readonly retries?: number;
  /**
   * Is given a message whose retries are used up. If this is not set, or throws, the application shuts down.
   */
  readonly onDeadLetter?: (record: KafkaRecord, error: unknown) => unknown;
  /**
   * How many messages may be fetched and not yet finished. A shutdown must have time to finish them.
   *
   * @default 10 times the executor's concurrency, 10,000 at most
   */
  readonly maxPending?: number;
  /** How often finished messages are committed while others are still pending. Default: 1 s. */
  readonly commitInterval?: Duration;
}

/** @internal */
export type PumpSettings = Required<Omit<KafkaPumpOptions, Optional | 'commitInterval'>> &
  Pick<KafkaPumpOptions, Optional> & { readonly commitInterval: number };
type Optional = 'onDeadLetter' | 'fromBeginning';

const CHECKS = {
  consumer: checks.check<KafkaConsumer>(
    "a consumer of kafkajs, or of @confluentinc/kafka-javascript's KafkaJS",
    (value) => hasMethods(value, ['connect', 'subscribe', 'run', 'commitOffsets', 'on']),
  ),
  topics: checks.check<(string | RegExp)[]>(
    'a list of at least one topic',
    (value) => Array.isArray(value) && value.length > 0 && value.every(Boolean),
  ),
  fromBeginning: checks.boolean,
  executor: checks.check<TaskExecutor>('a TaskExecutor', (value) => value instanceof TaskExecutor),
  handler: checks.callback<KafkaPumpOptions['handler']>(),
  name: checks.text,
  ordering: checks.oneOf(['key', 'partition', 'none']),
  retries: checks.integer(0, Infinity),
  onDeadLetter: checks.callback<KafkaPumpOptions['onDeadLetter']>(),
  maxPending: checks.integer(1),
  commitInterval: (value: unknown, name: string) =>
    checks.shortDuration(value, name) || checks.refuse(name, 'a duration above 0', value),
};

/** @internal */
export function pumpSettings(options: KafkaPumpOptions): PumpSettings {
  const given = checks.checkOptions('startKafkaPump()', options, CHECKS, [
    'consumer',
    'topics',
    'executor',
    'handler',
  ]);
  return {
    name: `kafka ${given.topics.join(', ')}`,
    ordering: 'key',
    retries: 3,
    maxPending: Math.min(10 * given.executor.settings.concurrency, 10_000),
    commitInterval: 1000,
    ...given,
  };
}
