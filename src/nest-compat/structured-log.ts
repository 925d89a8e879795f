// Nest's `LoggerService` has no way to pass fields that all loggers understand. These two take them,
// at the top level of the record, and `message` stays text.
import type { LoggerService } from '@nestjs/common';
import { patch } from '../util/patch.js';
import { hasMethods, peek } from '../util/shape.js';

export type LogLevel = 'log' | 'warn';

/** Nest's `ConsoleLogger`, from 11.1.4 to 12.7, or a subclass. */
interface NestLogger extends LoggerService {
  /** Makes the record of a line, with `json: true`. */
  getJsonLogObject(...args: unknown[]): object;
}

/** `Logger` and `NativeLogger` of nestjs-pino 4 and 5. */
interface PinoAdapter {
  readonly contextName: string;
  readonly logger: Record<'info' | 'warn', (fields: object, message: string) => void>;
}

const isNestLogger = (logger: unknown): logger is NestLogger =>
  hasMethods(logger, ['getJsonLogObject']);

const isPino = (logger: unknown): logger is PinoAdapter =>
  typeof peek(logger, 'contextName') === 'string' &&
  hasMethods(peek(logger, 'logger'), ['info', 'warn', 'assign']);

/** Whether it is Nest's own logger, and writes for a person to read. */
export function writesText(logger: unknown): boolean {
  return isNestLogger(logger) && !peek(peek(logger, 'options'), 'json');
}

/** Writes a line with fields if the logger takes them, and tells whether it does. */
export function logWithFields(
  logger: unknown,
  level: LogLevel,
  { message, context, fields }: { message: string; context: string; fields: object },
): boolean {
  if (isPino(logger)) {
    logger.logger[level === 'log' ? 'info' : level](
      { [logger.contextName]: context, ...fields },
      message,
    );
    return true;
  }
  if (!isNestLogger(logger) || writesText(logger)) return false;
  let added = fields;
  patch(logger, 'getJsonLogObject', (proceed, args) => ({ ...proceed(...args), ...added }));
  try {
    logger[level](message, context);
  } finally {
    added = {};
  }
  return true;
}
