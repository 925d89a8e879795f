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
import { valuesIn } from '../nest-compat/providers.js';
import { SELF_CHECK_PROVIDERS } from '../nest-compat/self-check.js';
import { ShutdownService } from '../service/shutdown.service.js';
import { Coordinator } from './coordinator.js';
import { warnOfMissingModule } from './hook-warnings.js';
import { isFirstCopy } from './one-copy.js';
import { checkModuleOptions, overridesIn, type ShutdownModuleOptions } from './options.js';

/** The factory's result, or that of `createShutdownOptions()` on a class, gives the options. */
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

// Optional, so that a second copy of Nest gets our explanation and not a failed injection.
const MODULES = { token: ModulesContainer, optional: true };

const coordinatorOf = (modules: unknown): Coordinator => lifecycleOf(modules) as Coordinator;

const services = new WeakMap<Coordinator, ShutdownService>();

/** Each import of the module has this provider, and all give the same instance. */
function serviceOf(modules: unknown): ShutdownService {
  const coordinator = coordinatorOf(modules);
  if (!services.has(coordinator)) services.set(coordinator, new ShutdownService(coordinator));
  return services.get(coordinator)!;
}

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
  /** A wrong option fails the start-up, with its name and what was expected. */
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
    return withSettings(ConfigurableModuleClass.registerAsync(options));
  }
}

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
  const known = valuesIn(container, ShutdownModule, MODULE_OPTIONS_TOKEN);
  if (!known) return undefined;
  // These apply from before the first provider is built.
  return new Coordinator(container, isTesting, (settings) => {
    settings.override(overridesIn(process.env));
    for (const options of known) settings.add(checkModuleOptions(options));
  });
};

if (isFirstCopy) patchNest(createLifecycle, warnOfMissingModule);
