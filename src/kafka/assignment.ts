import { ignore, Waiters } from '../util/waiters.js';
import type { KafkaConsumer } from './consumer.js';
import { Offsets } from './offsets.js';

/** A partition that this consumer is reading, with its progress. */
export interface Claim {
  readonly topic: string;
  readonly partition: number;
  readonly offsets: Offsets;
  committed: bigint;
  /**
   * Set after a rebalance, when kafkajs reads again from the last commit, and so delivers messages that the
   * pump has already pulled.
   */
  isReplaying?: boolean;
  /** Set when another consumer has got the partition. */
  isLost?: boolean;
}

/** Follows which partitions the group has assigned to this consumer, and commits their offsets. */
export class Assignment {
  /**
   * Set while the group rebalances, and resolves at the end. A message handled meanwhile cannot be committed.
   */
  rebalance?: Promise<void>;
  readonly #rebalanced = new Waiters();
  readonly #consumer: KafkaConsumer;
  readonly #claims = new Map<string, Claim>();
  #assigned: Record<string, number[]> = {};
  /** False until the group is joined, and after a crash. While kafkajs restarts, it silently drops commits. */
  #isMember = false;
  #lastCommit: Promise<unknown> = Promise.resolve();

  constructor(consumer: KafkaConsumer) {
    this.#consumer = consumer;
    consumer.on('consumer.crash', () => {
      this.#isMember = false;
      this.#endRebalance();
    });
    // kafkajs looks its coordinator up before it joins the group again, so this commit arrives before the join.
    consumer.on('consumer.rebalancing', () => {
      this.rebalance ??= this.#rebalanced.wait();
      this.commit().catch(ignore);
    });
    consumer.on('consumer.group_join', ({ payload }) => this.#joined(payload.memberAssignment));
  }

  get topics(): string[] {
    return this.#isMember ? Object.keys(this.#assigned) : [];
  }

  /**
   * Gives the claim under which to read the message at `offset`, or `undefined` if the partition is not
   * assigned to this consumer.
   */
  async claim(topic: string, partition: number, offset: bigint): Promise<Claim | undefined> {
    const key = `${topic} ${partition}`;
    const known = this.#claims.get(key);
    if (known && offset >= known.offsets.next) known.isReplaying = false;
    if (known && offset >= (known.isReplaying ? known.committed : known.offsets.next)) return known;
    if (!this.#owns({ topic, partition })) return undefined;
    // This is a new partition, or a seek backwards. If the process is killed, a group that has never
    // committed starts at the end again. So the starting point is committed before any message is handled.
    this.#claims.delete(key);
    await this.#queueCommit(() =>
      this.#consumer.commitOffsets([{ topic, partition, offset: String(offset) }]),
    );
    if (!this.#owns({ topic, partition })) return undefined;
    const claim = { topic, partition, offsets: new Offsets(offset), committed: offset };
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
      if (!this.#isMember) throw new Error('The consumer has crashed, and cannot commit.');
      await this.#consumer.commitOffsets(
        due.map(({ claim: { topic, partition }, position }) => ({
          topic,
          partition,
          offset: String(position),
        })),
      );
      if (this.#isMember) for (const { claim, position } of due) claim.committed = position;
    });
  }

  /** One commit at a time, so that an earlier position never overtakes a later one. */
  #queueCommit(commit: () => Promise<void>): Promise<void> {
    return (this.#lastCommit = this.#lastCommit.then(commit, commit));
  }

  #owns({ topic, partition }: Pick<Claim, 'topic' | 'partition'>): boolean {
    return Object.hasOwn(this.#assigned, topic) && this.#assigned[topic]!.includes(partition);
  }

  #joined(assigned: Record<string, number[]>): void {
    this.#isMember = true;
    this.#assigned = assigned;
    for (const [key, claim] of this.#claims) {
      claim.isReplaying = true;
      claim.isLost = !this.#owns(claim);
      if (claim.isLost) this.#claims.delete(key);
    }
    this.#endRebalance();
  }

  #endRebalance(): void {
    this.rebalance = undefined;
    this.#rebalanced.wake();
  }
}
