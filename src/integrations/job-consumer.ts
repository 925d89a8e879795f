// The draining that Bull and BullMQ share. To "hand back" a job is to return it to its queue when the shutdown
// has no more time for it, so that another process runs it.
import { StepTimeoutError } from '../core/errors.js';
import { Phase } from '../core/phase.js';
import { InFlight } from '../tracking/in-flight.js';
import { backgroundClock, settlesWithin } from '../util/clock.js';
import { patch, type Method } from '../util/patch.js';
import { hasMethods } from '../util/shape.js';
import { ignore } from '../util/waiters.js';
import type { Kit } from './integration.js';

/**
 * A pause closes the consumer's blocking connection and opens it again, which takes Bull half a second. A resume
 * lets that happen first. It waits for this long at most, because a pause also waits for the jobs in hand.
 */
const RECONNECT_MS = 1000;
/** The hand-back comes this long after the waits end, so that their own timers still find the job and name it. */
const TIMER_LAG_MS = 10;
/** How long a connection that a hook closes is kept open after the jobs' last moment, for their hand-back. */
const HAND_BACK_MS = 1000;

/** A Bull queue or a BullMQ worker. */
export interface Consumer {
  /** The name of its queue. */
  readonly name: string;
  /** Set only if its processor is a file, which runs in a sandbox. */
  readonly childPool?: {
    /** The child processes or threads that are running a job. */
    readonly retained: Readonly<Record<string, object>>;
    kill(child: object, signal: string): Promise<unknown>;
  };
}

/** How one package's consumer is controlled. */
export interface Controls {
  isFetching(): boolean;
  /** Stops the fetching, and resolves when the queue has the outcomes of the jobs in hand. */
  pause(): Promise<unknown>;
  /** It may be called twice. */
  resume(): unknown;
  /** Called after the last pause. */
  close?(): Promise<unknown>;
  /** The client through which jobs are handed back. The application may share it, and close it. */
  connection(): unknown;
}

/** Puts one job back into its queue. */
export type HandBack = () => Promise<void>;

/**
 * Drains one consumer. It pauses at the trigger, except while this process awaits a job of its queue, which no
 * other process may be there to run. A job that outlasts its time is handed back at the moment when the waits
 * for running calls end too. If that were sooner, the shutdown would wait for the job to be done a second time.
 */
export class JobConsumer {
  readonly work = new InFlight();
  /** The jobs whose time is up, and that have neither ended nor been handed back. */
  readonly overdue = new Set<HandBack>();
  readonly #handedBack: string[] = [];
  /** How many jobs of the queue this process is awaiting. */
  #awaited = 0;
  /** Whether the consumer may still fetch for an awaited job. It is unset until the trigger. */
  #mayFetch?: boolean;
  /** Set while the consumer is to be paused. */
  #pause?: Promise<unknown>;
  /** Resolves when all pauses so far have. */
  #allPaused: Promise<unknown> = Promise.resolve();
  #hasLastSeconds = false;
  /** Whether a step has failed for this consumer. */
  #hasFailed = false;

  constructor(
    private readonly kit: Kit,
    private readonly consumer: Consumer,
    private readonly controls: Controls,
  ) {
    const name = `${kit.integration.option} ${consumer.name}`;
    const common = {
      name,
      work: this.work,
      hasJobs: () => this.#hasLastSeconds,
      finishStep: { quiet: true },
    };
    kit.addSource({
      ...common,
      stop: async () => {
        this.#mayFetch = controls.isFetching();
        // An application that has started again may have resumed the consumer itself.
        if (this.#mayFetch) this.#pause = undefined;
        await this.#update();
        this.#throwIfHandedBack();
      },
      onTimeUp: (lastMs) => this.#timeIsUp(lastMs),
      finish: ({ drained }) => ((this.#hasFailed = !drained), this.#handBackAll()),
    });
    // Requests, jobs and background work may begin to await a job for as long as Drain lasts.
    kit.addSource({ ...common, phase: Phase.Drain, quiet: true, finish: () => this.#close() });
  }

  /** Counts the calls of `method` on the jobs of this queue. The method must be `async`. */
  followWaits<Job extends { readonly queue?: { readonly name: string } }>(
    prototype: Job,
    method: keyof Job,
  ): void {
    const follow = (proceed: Method, args: unknown[], job: Job): unknown => {
      if (job.queue?.name !== this.consumer.name) return proceed(...args);
      this.#countAwaited(1);
      return Promise.resolve(proceed(...args)).finally(() => this.#countAwaited(-1));
    };
    // The consumers of a process share the prototype, so each has a layer of its own.
    patch(
      prototype as object as Record<string, Method>,
      String(method),
      follow as never,
      this.consumer,
    );
  }

  noteHandedBack(job: string): void {
    this.#handedBack.push(job);
    this.kit.noteHandedBack(job);
  }

  /** Pauses the consumer for good. Resolves when the queue has the outcomes of all its jobs. */
  pauseForGood(): Promise<unknown> {
    this.#mayFetch = false;
    void this.#update();
    return this.#allPaused;
  }

  #countAwaited(change: number): void {
    this.#awaited += change;
    if (this.#mayFetch) void this.#update();
  }

  /** Pauses or resumes the consumer, as the awaited jobs demand. Returns the promise of a pause. */
  #update(): Promise<unknown> | undefined {
    const isNeeded = (): unknown => this.#mayFetch && this.#awaited > 0;
    const pause = this.#pause;
    if (!isNeeded()) {
      this.#pause ??= this.controls.pause();
      this.#allPaused = Promise.allSettled([this.#allPaused, this.#pause]);
    } else if (pause) {
      const resume = (): unknown => {
        if (!isNeeded() || (this.#pause && this.#pause !== pause)) return undefined;
        this.#pause = undefined;
        return this.controls.resume();
      };
      // Some releases of BullMQ 5 ignore a resume until the jobs in hand have ended, so it is repeated then.
      for (const moment of [settlesWithin(pause, RECONNECT_MS), pause])
        moment.then(resume).catch(ignore);
    }
    return this.#pause;
  }

  /** From now on a job that fails is handed back, since a hook may have closed what it uses. */
  #timeIsUp(lastMs: number): void {
    const paused = this.pauseForGood();
    if (this.work.isIdle) return;
    this.#hasLastSeconds = true;
    this.work.abort(undefined);
    const { log } = this.kit.host;
    const onError = (error: unknown): void =>
      log.error(`A job of ${this.consumer.name} was not handed back`, error);
    backgroundClock.after(lastMs + TIMER_LAG_MS, () => void this.#handBackAll().catch(onError));

    const connection = this.controls.connection() as Record<string, Method>;
    const mayClose = settlesWithin(paused, lastMs + HAND_BACK_MS, backgroundClock);
    for (const method of ['quit', 'disconnect', 'close', 'destroy', 'end']) {
      if (!hasMethods(connection, [method])) continue;
      this.kit.patch(connection, method, (proceed, args) => mayClose.then(() => proceed(...args)));
    }
  }

  /**
   * Sandboxed jobs are killed first, so that none keeps running beside its next attempt. That takes SIGKILL,
   * because after SIGTERM a child first finishes its job.
   */
  async #handBackAll(): Promise<void> {
    const { childPool } = this.consumer;
    // Kill nothing unless this queue has a job to hand back, because several Bull queues may share a pool.
    const children = this.overdue.size > 0 ? Object.values(childPool?.retained ?? {}) : [];
    for (const child of children) childPool!.kill(child, 'SIGKILL').catch(ignore);
    await Promise.all([...this.overdue].map((handBack) => handBack()));
  }

  async #close(): Promise<void> {
    const closed = this.pauseForGood().then(() => this.controls.close?.());
    await this.#handBackAll();
    // If the first wait has timed out, the server may be down.
    if (this.#hasFailed) return void closed.catch(ignore);
    await closed;
    this.#throwIfHandedBack();
  }

  /** A job that gives up in its last seconds ends the wait for it, but has timed out all the same. */
  #throwIfHandedBack(): void {
    if (this.#handedBack.length === 0) return;
    const { drainEndsAt } = this.kit.host.currentRun().shutdown!.budget;
    throw new StepTimeoutError(drainEndsAt, this.#handedBack.splice(0), 'deadline');
  }
}
