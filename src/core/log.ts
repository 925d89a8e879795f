import { Logger } from '@nestjs/common';
import { hasDefaultLevels, logWithFields, type LogLevel } from '../nest-compat/structured-log.js';
import { printError } from '../process/stdio.js';
import { stackOf } from '../util/text.js';

const CONTEXT = 'Shutdown';

/** Nest's logger, except that one which throws, as a closed one may, stops nothing. */
export class Log {
  readonly #logger = new Logger(CONTEXT);
  /** What `warnOnce()` has said, each with its cause. */
  readonly warnings = new Map<string, string>();

  /** Whether the application has `logger: false`. */
  get isOff(): boolean {
    return !this.#logger.localInstance;
  }

  /** Nest's own logger prints this level by default, and so gets the line only if its levels have been set. */
  verbose(message: string): void {
    if (!hasDefaultLevels(this.#logger.localInstance)) this.#line('verbose', message);
  }

  /** @param fields For a logger that takes them. They pass by `bufferLogs`, so call `flush()` first. */
  info(message: string, fields?: object): void {
    this.#line('log', message, fields);
  }

  warn(message: string, fields?: object): void {
    this.#line('warn', message, fields);
  }

  /** For something in the application's set-up. `cause` names its kind for `nestjs-predestroy check`. */
  warnOnce(message: string, cause = 'warning'): void {
    if (!this.warnings.has(message)) this.warn(message);
    this.warnings.set(message, cause);
  }

  /** With the error's stack, cause and fields. */
  error(message: string, error?: unknown): void {
    this.#write(message, () =>
      this.#logger.error(message, error === undefined ? error : stackOf(error)),
    );
  }

  /** An error that explains the exit code, and so goes to stderr even with `logger: false`. */
  failure(message: string, error?: unknown): void {
    if (!this.isOff) this.error(message, error);
    else if (error === undefined) printError(message);
    else printError(message, error);
  }

  /** Writes what `bufferLogs` has held back. */
  flush(): void {
    this.#write('The buffered log could not be written.', () => Logger.flush());
  }

  #line(level: LogLevel, message: string, fields?: object): void {
    const logger = this.#logger;
    this.#write(message, () => {
      const isWritten =
        fields && logWithFields(logger.localInstance, level, { message, context: CONTEXT, fields });
      if (!isWritten) logger[level](message);
    });
  }

  #write(message: string, write: () => void): void {
    try {
      write();
    } catch {
      printError(message);
    }
  }
}
