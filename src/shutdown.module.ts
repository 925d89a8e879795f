import {
  ConfigurableModuleBuilder,
  Global,
  Module,
  type ConfigurableModuleAsyncOptions,
  type DynamicModule,
} from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { probePort } from './health/probe-port.js';
import { ShutdownHealthIndicator } from './health/shutdown.health.js';
import { warnOfTerminusDelay } from './health/terminus-delay.js';
import { bullmq } from './integrations/bullmq.js';
import { clientProxy } from './integrations/client-proxy.js';
import { cqrs } from './integrations/cqrs.js';
import { eventEmitter } from './integrations/event-emitter.js';
import { microservices } from './integrations/microservices.js';
import { schedule } from './integrations/schedule.js';
import { websockets } from './integrations/websockets.js';
import { ApplicationLifecycle } from './nest/application-lifecycle.js';
import type { ExtensionFactory } from './nest/extension.js';
import { HttpDrain } from './nest/http-drain.js';
import { prepareTakeover, takeOver } from './nest/internals/takeover.js';
import type { ShutdownModuleOptions } from './nest/options.js';
import { restartOnChange } from './nest/restart-on.js';
import { ShutdownService } from './nest/shutdown.service.js';
import { Workers } from './nest/workers.js';

/** The factory's result, or that of `createShutdownOptions()` on a class, gives the options. */
export type ShutdownModuleAsyncOptions = ConfigurableModuleAsyncOptions<
  ShutdownModuleOptions,
  'createShutdownOptions'
>;

const EXTENSIONS: readonly ExtensionFactory[] = [
  (host) => new HttpDrain(host),
  (host) => new Workers(host),
  restartOnChange,
  probePort,
  warnOfTerminusDelay,
  bullmq,
  schedule,
  eventEmitter,
  cqrs,
  websockets,
  microservices,
  clientProxy,
];

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<ShutdownModuleOptions>({
    moduleName: 'Shutdown',
  })
    .setFactoryMethodName('createShutdownOptions')
    .build();

prepareTakeover();

function lifecycleOf(modules: ModulesContainer | undefined): ApplicationLifecycle {
  return takeOver(modules, (container) => new ApplicationLifecycle(container, EXTENSIONS));
}

// Optional, so that a second copy of Nest gets our explanation and not a failed injection.
const MODULES = { token: ModulesContainer, optional: true };

/** Takes over the application's shutdown. It is global: import it once, in the root module. */
@Global()
@Module({
  providers: [
    {
      provide: ShutdownService,
      inject: [MODULES],
      useFactory: (modules) => lifecycleOf(modules).service,
    },
    {
      provide: 'ShutdownModule settings',
      inject: [MODULES, { token: MODULE_OPTIONS_TOKEN, optional: true }],
      useFactory: (modules, options) => lifecycleOf(modules).coordinator.configure(options),
    },
    ShutdownHealthIndicator,
  ],
  exports: [ShutdownService, ShutdownHealthIndicator],
})
export class ShutdownModule {
  static forRoot(options: ShutdownModuleOptions = {}): DynamicModule {
    return { ...ConfigurableModuleClass.register(options), module: ShutdownModule };
  }

  static forRootAsync(options: ShutdownModuleAsyncOptions): DynamicModule {
    return { ...ConfigurableModuleClass.registerAsync(options), module: ShutdownModule };
  }
}
