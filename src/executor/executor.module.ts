import {
  ConfigurableModuleBuilder,
  Global,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ShutdownModule } from '../module/shutdown.module.js';
import { requireFactory, text } from '../util/option-checks.js';
import { show } from '../util/text.js';
import { getExecutorToken } from './executor-token.js';
import { TaskExecutor } from './task-executor.js';
import type { TaskExecutorOptions } from './task-options.js';

/** The options of `ExecutorModule.register()`. */
export interface ExecutorModuleOptions extends TaskExecutorOptions {
  /** What `@InjectExecutor()` asks for. It is unique in the application. */
  readonly name: string;
}

/**
 * The options of `ExecutorModule.registerAsync()`. All but `name` come from the factory, or from
 * `createExecutorOptions()` of a class.
 */
export interface ExecutorModuleAsyncOptions extends ConfigurableModuleAsyncOptions<
  Omit<TaskExecutorOptions, 'name'>,
  'createExecutorOptions'
> {
  /** What `@InjectExecutor()` asks for. It is unique in the application. */
  readonly name: string;
}

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<TaskExecutorOptions>({
    moduleName: 'Executor',
  })
    .setFactoryMethodName('createExecutorOptions')
    .build();

/**
 * Provides a named `TaskExecutor` to the whole application, for `@InjectExecutor(name)`. It imports
 * `ShutdownModule`, so that the executor is always drained.
 */
@Global()
@Module({ imports: [ShutdownModule] })
export class ExecutorModule {
  /**
   * @example
   * ExecutorModule.register({ name: 'mail', concurrency: 8 }, { name: 'invoices' })
   */
  static register(first: ExecutorModuleOptions, ...more: ExecutorModuleOptions[]): DynamicModule {
    const others = more.map((options) => ExecutorModule.register(options));
    return withExecutor(first?.name, ConfigurableModuleClass.register(first), others);
  }

  /** Takes the options other than `name` from providers. */
  static registerAsync(
    first: ExecutorModuleAsyncOptions,
    ...more: ExecutorModuleAsyncOptions[]
  ): DynamicModule {
    requireFactory(first, 'ExecutorModule.registerAsync()');
    const others = more.map((options) => ExecutorModule.registerAsync(options));
    return withExecutor(first.name, ConfigurableModuleClass.registerAsync(first), others);
  }
}

/** @param others The modules of further executors. They are global too, so importing them is enough. */
function withExecutor(name: string, base: DynamicModule, others: DynamicModule[]): DynamicModule {
  const executor = {
    provide: getExecutorToken(text(name, 'ExecutorModule: name')),
    inject: [MODULE_OPTIONS_TOKEN, ModulesContainer],
    useFactory(options: TaskExecutorOptions, modules: ModulesContainer) {
      requireUnique(name, modules);
      return new TaskExecutor({ ...options, name });
    },
  };
  const providers = [...(base.providers ?? []), executor];
  const imports = [...(base.imports ?? []), ...others];
  return { module: ExecutorModule, imports, providers, exports: [executor.provide] };
}

function requireUnique(name: string, modules: ModulesContainer): void {
  const token = getExecutorToken(name);
  if ([...modules.values()].filter(({ providers }) => providers.has(token)).length < 2) return;
  throw new Error(
    `ExecutorModule: name must be unique, but got ${show(name)} twice. ` +
      'An executor is global: register it once, and inject it anywhere.',
  );
}
