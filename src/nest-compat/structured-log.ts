// Nest's `LoggerService` has no way to pass fields that all loggers understand. This file passes fields to
// two loggers that take them: Nest's `ConsoleLogger` in JSON mode, and nestjs-pino. The fields go at the top
// level of the record, and `message` stays text.
import { ConsoleLogger, type LoggerService } from '@nestjs/common';
import { patch } from '../util/patch.js';
import { hasMethods, peek } from '../util/shape.js';

export type LogLevel = 'verbose' | 'log' | 'warn';

/** Nest's `ConsoleLogger`, from 11.1.4 to 12.8, or a subclass. */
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

/**
 * The logger's array of levels. All loggers with default levels share one array. From version 12, Nest
 * assigns that array only when a level is first asked for, so this function asks for one.
 */
function levelsOf(logger: unknown): unknown {
  if (logger instanceof ConsoleLogger) logger.isLevelEnabled('log');
  return peek(peek(logger, 'options'), 'logLevels');
}

/** Whether `logger` is Nest's own logger, and nobody has chosen its levels. */
export const hasDefaultLevels = (logger: unknown): boolean =>
  levelsOf(logger) === levelsOf(new ConsoleLogger());

/** Writes a line with fields if the logger supports fields. Otherwise it writes nothing and returns false. */
export function logWithFields(
  logger: unknown,
  level: LogLevel,
  { message, context, fields }: { message: string; context: string; fields: object },
): boolean {
  if (isPino(logger)) {
    logger.logger[level === 'warn' ? level : 'info'](
      { [logger.contextName]: context, ...fields },
      message,
    );
    return true;
  }
  if (!isNestLogger(logger) || !peek(peek(logger, 'options'), 'json')) return false;
  let added = fields;
  patch(logger, 'getJsonLogObject', (proceed, args) => ({ ...proceed(...args), ...added }));
  try {
    logger[level]!(message, context);
  } finally {
    added = {};
  }
  return true;
}
