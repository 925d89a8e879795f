import { Waiters } from '../util/waiters.js';
import type { PartitionOffset, TopicPartition } from './consumer.js';
import { Offsets } from './offsets.js';

/** A partition that this consumer is reading, with its progress. */
export interface Claim extends TopicPartition {
  /** Such as `payments[0]`. */
  readonly key: string;
  readonly offsets: Offsets;
  committed: bigint;
  /**
   * Set by a rebalance, after which the client reads again from the last commit. Messages from this offset
   * on that the pump has already pulled are skipped.
   */
  replaysFrom?: bigint | undefined;
  /** Set when another consumer has got the partition. */
  isLost?: boolean;
}

const keyOf = ({ topic, partition }: TopicPartition): string => `${topic}[${partition}]`;

/** Follows which partitions the group has assigned to this consumer, and commits their offsets. */
export class Assignment {
  /**
   * Set while the group rebalances, and resolves at the end. A message handled meanwhile cannot be committed.
   */
  rebalance?: Promise<void>;
  readonly #rebalanced = new Waiters();
  readonly #claims = new Map<string, Claim>();
  #assigned = new Set<string>();
  #lastCommit: Promise<unknown> = Promise.resolve();

  /** @param send Commits these offsets. */
  constructor(private readonly send: (offsets: PartitionOffset[]) => Promise<void>) {}

  beginRebalance(): void {
    this.rebalance ??= this.#rebalanced.wait();
    for (const claim of this.#claims.values()) claim.replaysFrom ??= claim.committed;
  }

  /** Notes which partitions the consumer has now. */
  joined(assigned: readonly TopicPartition[]): void {
    this.#assigned = new Set(assigned.map(keyOf));
    for (const [key, claim] of this.#claims) {
      claim.isLost = !this.#assigned.has(key);
      if (claim.isLost) this.#claims.delete(key);
    }
    this.endRebalance();
  }

  /** Lets the messages go on that have waited. A consumer that has crashed ends a rebalance with no join. */
  endRebalance(): void {
    this.rebalance = undefined;
    this.#rebalanced.wake();
  }

  offsetsOf(partition: TopicPartition): Offsets | undefined {
    return this.#claims.get(keyOf(partition))?.offsets;
  }

  /**
   * Gives the claim under which to read the message at `offset`, or `undefined` if the partition is not
   * assigned to this consumer.
   */
  async claim({ topic, partition }: TopicPartition, offset: bigint): Promise<Claim | undefined> {
    const key = keyOf({ topic, partition });
    const known = this.#claims.get(key);
    if (known && offset >= (known.replaysFrom ?? known.offsets.next)) return known;
    if (!this.#assigned.has(key)) return undefined;
    // This is a new partition, or a seek backwards. If the process is killed, a group that has never
    // committed starts at the end again. So the starting point is committed before any message is handled.
    this.#claims.delete(key);
    await this.#queueCommit(() => this.send([{ topic, partition, offset: String(offset) }]));
    if (!this.#assigned.has(key)) return undefined;
    const claim = { topic, partition, key, offsets: new Offsets(offset), committed: offset };
    this.#claims.set(key, claim);
    return claim;
  }

  /** Commits each partition up to its first unfinished message. */
  commit(): Promise<void> {
    return this.#queueCommit(async () => {
      const due = [...this.#claims.values()]
        .map((claim) => ({ claim, position: claim.offsets.position }))
        .filter(({ claim, position }) => position !== claim.committed);
      if (due.length === 0) return;
      await this.send(
        due.map(({ claim: { topic, partition }, position }) => ({
          topic,
          partition,
          offset: String(position),
        })),
      );
      for (const { claim, position } of due) claim.committed = position;
    });
  }

  /** One commit at a time, so that an earlier position never overtakes a later one. */
  #queueCommit(commit: () => Promise<void>): Promise<void> {
    return (this.#lastCommit = this.#lastCommit.then(commit, commit));
  }
}
