// The types of the parts of the two Kafka clients that the pump uses. They are declared here so that neither
// client is a dependency.

/** A message, as the client gives it. */
export interface KafkaMessage {
  readonly key: Buffer | null;
  readonly value: Buffer | null;
  readonly offset: string;
  readonly timestamp: string;
  readonly headers?: Record<string, Buffer | string | (Buffer | string)[] | undefined>;
}

/** What the client gives to `eachBatch`. */
export interface KafkaBatchPayload {
  readonly batch: TopicPartition & { readonly messages: KafkaMessage[] };
  resolveOffset(offset: string): void;
  commitOffsetsIfNecessary(): Promise<void>;
  heartbeat(): Promise<void>;
  isRunning(): boolean;
  isStale(): boolean;
}

export type TopicPartition = { readonly topic: string; readonly partition: number };
export type PartitionOffset = TopicPartition & { readonly offset: string };

interface CommonConsumer {
  connect(): Promise<void>;
  subscribe(subscription: { topics: (string | RegExp)[]; fromBeginning?: boolean }): Promise<void>;
  run(config: {
    autoCommit?: boolean;
    eachBatchAutoResolve?: boolean;
    eachBatch?(payload: KafkaBatchPayload): Promise<void>;
  }): Promise<void>;
  commitOffsets(offsets: PartitionOffset[]): Promise<void>;
  disconnect(): Promise<void>;
}

export interface KafkajsConsumer extends CommonConsumer {
  pause(topics: { topic: string }[]): void;
  on(
    event: 'consumer.group_join',
    listener: (event: { payload: { memberAssignment: Record<string, number[]> } }) => void,
  ): unknown;
  on(event: 'consumer.rebalancing', listener: () => void): unknown;
  on(
    event: 'consumer.crash',
    listener: (event: { payload: { error: Error; restart: boolean } }) => void,
  ): unknown;
}

export interface ConfluentConsumer extends CommonConsumer {
  assignment(): TopicPartition[];
  committed(partitions: TopicPartition[], timeout: number): Promise<PartitionOffset[]>;
}

/** What `kafka.consumer()` gives, of kafkajs or of @confluentinc/kafka-javascript's `KafkaJS`. */
export type KafkaConsumer = KafkajsConsumer | ConfluentConsumer;
