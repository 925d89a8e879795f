import type { ShutdownReason } from '../engine/reason.js';
import { listOf } from '../engine/option-checks.js';
import { ProcessHub, type Member } from '../process/process-hub.js';
import { catchableSignal } from '../process/signals.js';
import type { Settings } from './options.js';

/** Those of Nest's default signals that are sent to a process, as opposed to raised by a fault in it. */
const NEST_SIGNALS = ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGUSR2'];

export interface MembershipHost extends Pick<Member, 'serves' | 'begin' | 'unfinished'> {
  readonly settings: Settings;
  /** Whether the user has given the `signals` option. */
  readonly hasOwnSignals: boolean;
}

/** An application's ties to its process: which events shut it down, and the exit. */
export class Membership implements Member {
  readonly #host: MembershipHost;
  readonly #hub = ProcessHub.shared;
  readonly #addedSignals: string[] = [];
  #hasLeft = false;

  constructor(host: MembershipHost) {
    this.#host = host;
  }

  get signals(): string[] {
    return [...this.#host.settings.signals, ...this.#addedSignals];
  }

  get handlesCrashes(): boolean {
    return this.#host.settings.handleCrashes;
  }

  get serves(): boolean {
    return this.#host.serves;
  }

  get isExiting(): boolean {
    return this.#hub.isExiting;
  }

  begin(reason: ShutdownReason): void {
    this.#host.begin(reason);
  }

  unfinished(): string[] {
    return this.#host.unfinished();
  }

  /** Listens as the settings now say. */
  update(): void {
    if (!this.#hasLeft) this.#hub.join(this);
  }

  /** Stands in for `enableShutdownHooks()`. */
  addSignals(signals: readonly string[] | undefined): void {
    const unnamed = this.#host.hasOwnSignals ? [] : NEST_SIGNALS;
    const named = signals?.length ? signals : unnamed;
    this.#addedSignals.push(...listOf(catchableSignal)(named, 'enableShutdownHooks(): signals'));
    this.update();
  }

  exit(reason: ShutdownReason): void {
    if (!this.#hasLeft) this.#hub.exitAfterShutdown(reason);
  }

  async leave(failed: boolean, leftMs: number): Promise<void> {
    this.#hasLeft = true;
    await this.#hub.leave(this, failed, leftMs);
  }
}
