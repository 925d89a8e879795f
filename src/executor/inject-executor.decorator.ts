import { Inject } from '@nestjs/common';
import { getExecutorToken } from './executor-token.js';

/** Injects the `TaskExecutor` that `ExecutorModule` registers under this name. */
export function InjectExecutor(name: string): PropertyDecorator & ParameterDecorator {
  return Inject(getExecutorToken(name));
}
