import type { Agent } from 'node:http';
import { pause, systemClock } from '../../util/clock.js';
import { keepAliveAgent, send, type Reply } from '../requests.js';

/**
 * While this many requests are open, no further one is sent, so that a hung service cannot exhaust the
 * sockets.
 */
const MAX_IN_FLIGHT = 1000;

export interface LoadOptions {
  readonly url: URL;
  readonly method: string;
  readonly headers: Readonly<Record<string, string[]>>;
  readonly body?: string;
  /** Requests a second. */
  readonly rate: number;
}

/** Replaces `{n}` with a request's number. In a URL's path, the braces have been percent-encoded. */
export const fillInNumber = (text: string, n: number): string =>
  text.replace(/\{n\}|%7Bn%7D/g, String(n));

/** Sends requests at a steady rate over keep-alive connections, however slowly they are answered. */
export class Load {
  readonly #options: LoadOptions;
  readonly #onReply: (reply: Reply) => void;
  readonly #agent: Agent;
  /** One promise for each request that has had no outcome yet. */
  readonly #open = new Set<Promise<unknown>>();
  readonly #stop = new AbortController();
  #sent = 0;

  constructor(options: LoadOptions, onReply: (reply: Reply) => void) {
    this.#options = options;
    this.#onReply = onReply;
    this.#agent = keepAliveAgent(options.url);
    void this.#run();
  }

  /** Sends a request now. Resolves when it has been written, or has failed. */
  sendOne(): Promise<void> {
    return new Promise((resolve) => {
      const ended = this.#send(++this.#sent, resolve).then(this.#onReply);
      this.#open.add(ended);
      void ended.then(() => (this.#open.delete(ended), resolve()));
    });
  }

  /** Sends no more. Connections stay open, as a balancer's do. */
  stop(): void {
    this.#stop.abort();
  }

  /** Resolves when every request so far has had its outcome. */
  onIdle(): Promise<unknown> {
    return Promise.all(this.#open);
  }

  /** Stops sending, and cuts the requests that are unanswered. */
  async dispose(): Promise<void> {
    this.stop();
    this.#agent.destroy();
    await this.onIdle();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stop;
    for (
      let dueAt = systemClock.now();
      !signal.aborted;
      await pause(dueAt - systemClock.now(), signal)
    ) {
      for (; dueAt <= systemClock.now(); dueAt += 1000 / this.#options.rate) {
        if (this.#open.size < MAX_IN_FLIGHT) void this.sendOne();
      }
    }
  }

  #send(n: number, onWritten: () => void): Promise<Reply> {
    const { url, method } = this.#options;
    const body = this.#options.body && fillInNumber(this.#options.body, n);
    const given = Object.entries(this.#options.headers).map(([name, values]) => {
      const all = values.map((value) => fillInNumber(value, n));
      // Node wants a single value, such as Host's, as a string.
      return [name, all.length > 1 ? all : all[0]];
    });
    const headers = {
      ...Object.fromEntries(given),
      ...(body !== undefined && { 'content-length': Buffer.byteLength(body) }),
    };
    const target = new URL(fillInNumber(url.href, n));
    return send(target, { method, headers, agent: this.#agent }, body, onWritten);
  }
}
