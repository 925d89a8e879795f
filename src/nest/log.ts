import { inspect } from 'node:util';
import { Logger } from '@nestjs/common';
import { printError } from '../process/stdio.js';

/** Nest's logger, except that one which throws, as a closed one may, stops nothing. */
export class Log {
  readonly #logger = new Logger('Shutdown');

  info(message: string): void {
    this.#write(message, () => this.#logger.log(message));
  }

  warn(message: string): void {
    this.#write(message, () => this.#logger.warn(message));
  }

  /** With the error's stack, cause and fields. */
  error(message: string, error?: unknown): void {
    this.#write(message, () =>
      this.#logger.error(message, error === undefined ? error : inspect(error)),
    );
  }

  /** Writes what `bufferLogs` has held back. */
  flush(): void {
    this.#write('The buffered log could not be written.', () => Logger.flush());
  }

  #write(message: string, write: () => void): void {
    try {
      write();
    } catch {
      printError(message);
    }
  }
}
