import { Inject } from '@nestjs/common';
import { peek } from '../util/shape.js';
import { getExecutorToken } from './executor-token.js';
import { TaskExecutor } from './task-executor.js';

/** Injects the `TaskExecutor` that `ExecutorModule` registers under this name. */
export function InjectExecutor(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(getExecutorToken(name));
}

/**
 * @internal Throws the error of a failed build again. If Nest could not inject a `TaskExecutor`, the message
 * then begins with the fix. Nest's `UnknownDependenciesException` has that token as `context.name`, in
 * versions 10.4 to 12.8.
 */
export function explainMissingDecorator(error: Error): never {
  if (peek(peek(error, 'context'), 'name') !== TaskExecutor) throw error;
  const fix =
    "Write @InjectExecutor('<name>') before a TaskExecutor, with the name that you gave to";
  error.message = `${fix} ExecutorModule.register(). ${error.message}`;
  throw error;
}
