import {
  ConfigurableModuleBuilder,
  Global,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ShutdownHealthIndicator } from '../health/shutdown.health.js';
import { lifecycleOf, patchNest, type CreateLifecycle } from '../nest-compat/nest-patches.js';
import { providedValues } from '../nest-compat/providers.js';
import { SELF_CHECK_PROVIDERS } from '../nest-compat/self-check.js';
import { ShutdownService } from '../service/shutdown.service.js';
import { requireFactory } from '../util/option-checks.js';
import { Coordinator } from './coordinator.js';
import { warnOfMissingModule } from './hook-warnings.js';
import { isFirstCopy } from './one-copy.js';
import { checkModuleOptions, overridesIn, type ShutdownModuleOptions } from './options.js';

/**
 * The options of `forRootAsync()`. The module's options are what `useFactory` returns, or what
 * `createShutdownOptions()` returns on the given class.
 */
export type ShutdownModuleAsyncOptions = ConfigurableModuleAsyncOptions<
  ShutdownModuleOptions,
  'createShutdownOptions'
>;

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<ShutdownModuleOptions>({
    moduleName: 'Shutdown',
  })
    .setFactoryMethodName('createShutdownOptions')
    .build();

// Optional, so that with two copies of Nest the user sees the explanation of `lifecycleOf()`, and not Nest's
// error for a failed injection.
const MODULES = { token: ModulesContainer, optional: true };

const coordinatorOf = (modules: unknown): Coordinator => lifecycleOf(modules) as Coordinator;

/** The factory of `ShutdownService`. Each import of the module calls it, and all get the same instance. */
const serviceOf = (modules: unknown): ShutdownService => coordinatorOf(modules).service;

/**
 * Takes over the application's shutdown. It is global: import it once, in the root module.
 *
 * @example
 * ```ts
 * imports: [ShutdownModule.forRoot({ readinessDelay: '5s' })]
 * ```
 */
@Global()
@Module({
  providers: [
    { provide: ShutdownService, inject: [MODULES], useFactory: serviceOf },
    ShutdownHealthIndicator,
    ...SELF_CHECK_PROVIDERS,
  ],
  exports: [ShutdownService, ShutdownHealthIndicator],
})
export class ShutdownModule {
  /** An invalid option fails the start-up, with an error that names the option and says what was expected. */
  static forRoot(options: ShutdownModuleOptions = {}): DynamicModule {
    return withSettings(ConfigurableModuleClass.register(options));
  }

  /**
   * Takes the options from other providers.
   *
   * @example
   * ShutdownModule.forRootAsync({
   *   imports: [ConfigModule],
   *   inject: [ConfigService],
   *   useFactory: (config: ConfigService) => ({ timeout: config.get('shutdown.timeout') }),
   * });
   */
  static forRootAsync(options: ShutdownModuleAsyncOptions): DynamicModule {
    requireFactory(options, 'ShutdownModule.forRootAsync()');
    return withSettings(ConfigurableModuleClass.registerAsync(options));
  }
}

/** Adds a provider that checks this import's options, and passes them to the application's coordinator. */
function withSettings(base: DynamicModule): DynamicModule {
  const settings = {
    provide: 'ShutdownModule settings',
    inject: [MODULES, MODULE_OPTIONS_TOKEN],
    useFactory: (modules: unknown, options: unknown) =>
      coordinatorOf(modules).configure(checkModuleOptions(options)),
  };
  return { ...base, module: ShutdownModule, providers: [...(base.providers ?? []), settings] };
}

const createLifecycle: CreateLifecycle = (container, isTesting) => {
  const known = providedValues(container, ShutdownModule, MODULE_OPTIONS_TOKEN);
  if (!known) return undefined;
  // The options of the environment and of `forRoot()` apply from before the first provider is built.
  return new Coordinator(container, isTesting, (settings) => {
    settings.override(overridesIn(process.env));
    for (const options of known) settings.add(checkModuleOptions(options));
  });
};

if (isFirstCopy) patchNest(createLifecycle, warnOfMissingModule);
