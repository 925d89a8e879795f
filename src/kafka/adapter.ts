import type { Assignment } from './assignment.js';
import type { KafkaBatchPayload, PartitionOffset } from './consumer.js';

/** All that differs between the two Kafka clients. */
export interface Adapter {
  /** Runs the consumer, which is connected and subscribed. */
  run(): Promise<void>;
  /** Stops fetching. The consumer stays in its group, and can still commit. */
  pause?(): void;
  /** Resolves once the broker has the offsets. */
  commit(offsets: PartitionOffset[]): Promise<void>;
  disconnect(): Promise<void>;
}

/** The parts of the pump that an adapter uses. */
export interface AdapterHost {
  /** The adapter tells it what the group does. */
  readonly assignment: Assignment;
  readonly stopping: AbortSignal;
  /** Takes a batch's messages as they fit, and resolves the offsets that it has taken. */
  pull(payload: KafkaBatchPayload): Promise<void>;
  /** Resolves when no message is pending any more, or the shutdown has no more time for them. */
  idle(): Promise<void>;
  warn(what: string): void;
  /** Shuts the application down. */
  fail(what: string, cause: unknown): void;
}
