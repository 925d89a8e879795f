import { Logger } from '@nestjs/common';
import { hasDefaultLevels, logWithFields, type LogLevel } from '../nest-compat/structured-log.js';
import { printError } from '../process/stdio.js';
import { stackOf } from '../util/text.js';

/** Wraps Nest's logger. If the logger throws, as a closed logger may, the message goes to stderr instead. */
export class Log {
  readonly #logger: Logger;
  /** The messages that `warnOnce()` has logged, each with its cause. */
  readonly warnings = new Map<string, string>();

  /** @param context Operators search for `Shutdown`, so what happens in normal running needs another one. */
  constructor(private readonly context = 'Shutdown') {
    this.#logger = new Logger(context);
  }

  /** Whether the application has `logger: false`. */
  get isOff(): boolean {
    return !this.#logger.localInstance;
  }

  /**
   * Logs at the `verbose` level. Nest's own logger prints that level by default, so it gets the line only if
   * the application has chosen its levels.
   */
  verbose(message: string): void {
    if (!hasDefaultLevels(this.#logger.localInstance)) this.#line('verbose', message);
  }

  /**
   * @param fields Structured data, for a logger that supports it. A line with fields bypasses `bufferLogs`,
   * so call `flush()` first.
   */
  info(message: string, fields?: object): void {
    this.#line('log', message, fields);
  }

  warn(message: string, fields?: object): void {
    this.#line('warn', message, fields);
  }

  /**
   * Warns of a problem in the application's set-up, once for each message. `cause` names the kind of problem
   * for `nestjs-predestroy check`.
   */
  warnOnce(message: string, cause = 'warning'): void {
    if (!this.warnings.has(message)) this.warn(message);
    this.warnings.set(message, cause);
  }

  /** Logs a message with the error's stack, cause and fields. */
  error(message: string, error?: unknown): void {
    this.#write(message, () =>
      this.#logger.error(message, error === undefined ? error : stackOf(error)),
    );
  }

  /** Logs an error that explains the exit code. With `logger: false` it goes to stderr. */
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
    const line = fields && { message, context: this.context, fields };
    this.#write(message, () => {
      const isWritten = line && logWithFields(this.#logger.localInstance, level, line);
      if (!isWritten) this.#logger[level](message);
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
