/** Which messages of one partition are unfinished. Offsets are 64-bit, and may have gaps. */
export class Offsets {
  /** A Set keeps the order of insertion, which is that of the offsets. */
  readonly #unfinished = new Set<bigint>();
  #next: bigint;

  constructor(first: bigint) {
    this.#next = first;
  }

  /** One past the last message that was pulled. */
  get next(): bigint {
    return this.#next;
  }

  /** The offset that is safe to commit: a reader that starts there misses no unfinished message. */
  get position(): bigint {
    const [firstUnfinished = this.#next] = this.#unfinished;
    return firstUnfinished;
  }

  /** Records a message as unfinished. `offset` must be `next` or more. */
  pulled(offset: bigint): void {
    this.#unfinished.add(offset);
    this.#next = offset + 1n;
  }

  finished(offset: bigint): void {
    this.#unfinished.delete(offset);
  }
}
