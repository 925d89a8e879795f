import {
  ConfigurableModuleBuilder,
  Global,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common';
import { text } from './engine/option-checks.js';
import { getExecutorToken } from './nest/executor-token.js';
import { ShutdownModule } from './shutdown.module.js';
import { TaskExecutor } from './work/task-executor.js';
import type { TaskExecutorOptions } from './work/task-options.js';

export interface ExecutorModuleOptions extends TaskExecutorOptions {
  readonly name: string;
}

/** The factory's result, or that of `createExecutorOptions()` on a class, gives the other options. */
export interface ExecutorModuleAsyncOptions extends ConfigurableModuleAsyncOptions<
  Omit<TaskExecutorOptions, 'name'>,
  'createExecutorOptions'
> {
  readonly name: string;
}

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<TaskExecutorOptions>({
    moduleName: 'Executor',
  })
    .setFactoryMethodName('createExecutorOptions')
    .build();

/**
 * Provides a named `TaskExecutor` to the whole application, for `@InjectExecutor(name)`. It brings
 * `ShutdownModule` with it, so that no executor goes undrained.
 */
@Global()
@Module({ imports: [ShutdownModule] })
export class ExecutorModule {
  static register(options: ExecutorModuleOptions): DynamicModule {
    return withExecutor(options?.name, ConfigurableModuleClass.register(options));
  }

  static registerAsync(options: ExecutorModuleAsyncOptions): DynamicModule {
    return withExecutor(options?.name, ConfigurableModuleClass.registerAsync(options));
  }
}

function withExecutor(name: string, base: DynamicModule): DynamicModule {
  const executor = {
    provide: getExecutorToken(text(name, 'ExecutorModule: name')),
    inject: [MODULE_OPTIONS_TOKEN],
    useFactory: (options: TaskExecutorOptions) => new TaskExecutor({ ...options, name }),
  };
  const providers = [...(base.providers ?? []), executor];
  return { ...base, module: ExecutorModule, providers, exports: [executor.provide] };
}
