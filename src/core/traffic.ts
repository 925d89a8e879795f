import { waitWhile } from '../tracking/entry.js';
import { nextTurn, pause, type Clock } from '../util/clock.js';
import type { Engine } from './engine.js';
import type { ShutdownReport } from './report/report.js';
import { SEQUENCE } from './sequence.js';
import type { Step } from './step.js';

/**
 * After this long with no request, the load balancer is taken to have stopped sending. A busy replica has no
 * such pause, and a quiet one has few requests to lose.
 */
const QUIET_MS = 2000;
/** An open request may turn out to be a health check at any time, so the wait looks again after this long. */
const POLL_MS = 20;

/** Reaching the limit is no failure of these steps. `Traffic.end()` tells whether it may have done harm. */
const SERVING = { keepsServing: true, pending: () => [] };

type Arrival = { readonly atMs: number };

/**
 * The requests that arrive during Announce, and the steps that keep the listeners open for them. Times count
 * from the trigger.
 */
export class Traffic {
  /** Whether there is a readiness delay, or a signal listener has reached its limit. */
  isFollowed = false;
  /** The requests that have not ended, and so may yet turn out to be health checks. The newest is last. */
  readonly #open = new Set<Arrival>();
  /** The newest request of any kind. */
  #newest?: Arrival;
  /** The newest of the requests that have ended, other than health checks. */
  #last = { name: 'requests', atMs: -Infinity };

  constructor(
    private readonly engine: Engine,
    private readonly clock: Clock,
  ) {}

  /** Notes a request. When it has ended, call the result with its name, or with none if it was a health check. */
  arrive(isHealthCheck = false): (name?: string) => void {
    const request = (this.#newest = { atMs: this.engine.elapsed });
    if (this.engine.isAnnouncing && !isHealthCheck) this.#open.add(request);
    return (name) => {
      const isLast = this.#open.delete(request) && request.atMs >= this.#last.atMs;
      if (isLast && name) this.#last = { ...request, name };
    };
  }

  /**
   * Notes that a health check has just begun, for code that does not have its request. The newest request is
   * taken for it. At worst that is another one, which came in the same moment.
   */
  noteHealthCheck(): void {
    this.#open.delete(this.#newest!);
  }

  /** The step that serves for as long as other code's listener for `signal` may yet call `app.close()`. */
  listenerStep(signal: string, mayClose: () => boolean): Step {
    const run: Step['run'] = async ({ signal: limit }) => {
      await waitWhile(() => !limit.aborted && mayClose());
      // At the limit, Intake may close the listeners a moment before the signal fires.
      this.isFollowed ||= limit.aborted || !this.engine.isAnnouncing;
    };
    const name = `${signal} listener`;
    return { name, ...SEQUENCE.signalListeners, ...SERVING, quiet: true, run };
  }

  /** The step that serves for `delayMs` from now, and then until the traffic has ended. */
  delayStep(delayMs: number): Step {
    const { engine, clock } = this;
    const endsAt = engine.elapsed + delayMs;
    const leftMs = (): number => Math.max(endsAt, this.#lastAt + QUIET_MS) - engine.elapsed;
    const run: Step['run'] = async ({ signal }) => {
      this.isFollowed = true;
      do {
        await pause(Math.min(leftMs(), POLL_MS), signal, clock);
        // After the event loop has stalled, timers run before I/O. It takes one turn to accept a connection
        // that is waiting, and another to read its request.
        await nextTurn(clock).then(() => nextTurn(clock));
      } while (leftMs() > 0 && !signal.aborted);
    };
    return { name: 'readiness delay', ...SEQUENCE.readinessDelay, ...SERVING, run, leftMs };
  }

  /** For the report: when the last request came, and whether the listeners closed before the traffic had ended. */
  end(): Pick<ShutdownReport, 'work' | 'lastRequestMs'> {
    const lastRequestMs = this.#lastAt;
    if (!this.isFollowed || lastRequestMs < 0) return { work: [] };
    const hasEnded = lastRequestMs + QUIET_MS <= this.engine.announceEndedAt;
    const arriving = { name: this.#last.name, count: 1, cause: 'still-arriving' } as const;
    return { work: hasEnded ? [] : [arriving], lastRequestMs };
  }

  get #lastAt(): number {
    return Math.max(this.#last.atMs, [...this.#open].at(-1)?.atMs ?? -Infinity);
  }
}
