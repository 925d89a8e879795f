import type { ServerResponse } from 'node:http';
import type { WorkWaits } from '../core/application-parts.js';
import { settlesWithin } from '../util/clock.js';
import { patch } from '../util/patch.js';
import { Waiters } from '../util/waiters.js';
import { requestNameOf } from './orphans.js';
import type { Response } from './responses.js';
import type { ServerDrain } from './server-drain.js';

/** How long the last answers get to leave, before their connections are cut. */
const SEND_MS = 500;

/** A hook may well answer a long poll with a 503. Any other 5xx means that it has closed what the request used. */
const isFailure = ({ statusCode }: Response): boolean => statusCode >= 500 && statusCode !== 503;

/**
 * The requests that have outlasted their time. The shutdown goes on without them, but their connections stay
 * open until Nest would close its server, because a hook of Nest's may answer them, as it does a long poll.
 */
export class OverdueRequests {
  /** Set once the shutdown has stopped waiting for requests. */
  responses?: readonly Response[];
  readonly #lost = new Set<Response>();
  readonly #cut = new Waiters();
  readonly #wasCut = this.#cut.wait();

  constructor(private readonly servers: ServerDrain) {}

  keepOpen({ answers, turns }: WorkWaits): void {
    this.responses = this.servers.pending();
    this.servers.cut((connection) => connection.pending().length === 0);
    // A hook that closes the server, as Apollo's does, would otherwise wait for these connections.
    this.servers.onClose = () => void this.cut();
    answers.areExpected = this.responses.length > 0;
    for (const response of this.responses) {
      patch(response as ServerResponse, 'end', (proceed, args) => {
        answers.hasNew ||= answers.mayComeNow && !isFailure(response);
        // An answer that no hook has caused could confirm a write to a buffer that has been flushed by now.
        if (!answers.mayComeNow && turns.given.size === 0) this.#reset([response]);
        return proceed(...args);
      });
    }
  }

  /** Resolves, once no request is left, to whether all have had their answer. */
  async wereAnswered(): Promise<boolean> {
    if (this.responses?.length) await this.#wasCut;
    return this.#lost.size === 0;
  }

  /** Sends the answers that hooks have given, and cuts the other requests. */
  async cut(): Promise<void> {
    const { servers, responses } = this;
    if (!responses) return;
    this.#reset(responses.filter(({ writableEnded }) => !writableEnded));
    if (responses.length > this.#lost.size) await settlesWithin(servers.onIdle(), SEND_MS);
    for (const response of [...servers.pending(), ...responses.filter(isFailure)])
      this.#lost.add(response);
    servers.cut();
    this.#cut.wake();
  }

  /** The names of the requests that were cut. */
  get lost(): string[] {
    return [...this.#lost].map(requestNameOf);
  }

  #reset(responses: readonly Response[]): void {
    for (const response of responses) this.#lost.add(response);
    this.servers.cut((connection) => connection.pending().some((one) => this.#lost.has(one)));
  }
}
