import { NestApplicationContext, type ModulesContainer } from '@nestjs/core';
import { InstanceLoader } from '@nestjs/core/injector/instance-loader.js';
import { nextTurn } from '../../engine/clock.js';
import { ignore } from '../../work/activity.js';
import type { Application, Container, ModuleRecord, ServingApplication } from './application.js';
import { intercept } from './intercept.js';
import { describePackage, requireMethods } from './shape.js';

export type InitHook = 'onModuleInit' | 'onApplicationBootstrap';

/** What stands in for Nest's own start and end of an application. */
export interface Lifecycle {
  /** Nest is building the providers. Settles as `NestFactory.create()` should. */
  build(building: Promise<void>): Promise<void>;
  /** Nest has built a lazily loaded module. */
  loaded(): void;
  /** An HTTP application or a microservice is under construction. */
  adopt(app: ServingApplication): void;
  start<T>(app: Application, method: 'init' | 'listen', proceed: () => Promise<T>): Promise<T>;
  initialise(
    hook: InitHook,
    modules: readonly ModuleRecord[],
    call: (module: ModuleRecord) => Promise<void>,
  ): Promise<void>;
  close(signal: string | undefined): Promise<void>;
  enableShutdownHooks(signals: readonly string[] | undefined): void;
}

interface Loader {
  readonly container: Container;
  createInstancesOfDependencies(...args: unknown[]): Promise<void>;
}

interface Link {
  readonly container: Container;
  lifecycle?: Lifecycle;
  /** Hands the building of the providers to the lifecycle. */
  claim?(lifecycle: Lifecycle): void;
}

// Shared, so that the `import` and the `require` build take over once between them.
const LINKS = Symbol.for('nestjs-predestroy.links');
const shared = NestApplicationContext as { [LINKS]?: WeakMap<ModulesContainer, Link> };

const lifecycleOf = ({ container }: Application): Lifecycle | undefined =>
  shared[LINKS]?.get(container.getModules())?.lifecycle;

/**
 * Injection offers no way to the application object, so a few of Nest's prototypes are patched.
 * They act only for a container that `takeOver()` has claimed. To be called before any is built.
 */
export function prepareTakeover(): void {
  if (shared[LINKS]) return;
  const context = NestApplicationContext.prototype as unknown as Application;
  const loader = InstanceLoader.prototype as unknown as Loader;
  requireMethods('InstanceLoader', loader, ['createInstancesOfDependencies']);
  requireMethods('NestApplicationContext', context, [
    'selectContextModule',
    'getModulesToTriggerHooksOn',
    'callInitHook',
    'callBootstrapHook',
    'dispose',
  ]);
  patchLoader(loader, (shared[LINKS] = new WeakMap()));
  patchContext(context);
}

/** The lifecycle of this container. `create` makes it for the first that asks. */
export function takeOver<L extends Lifecycle>(
  modules: ModulesContainer | undefined,
  create: (container: Container) => L,
): L {
  const link = modules && shared[LINKS]?.get(modules);
  if (!link) {
    throw new Error(
      `ShutdownModule cannot reach this application through ${describePackage('@nestjs/core')}. ` +
        'Two copies of @nestjs/core are probably installed: see `npm ls @nestjs/core`.',
    );
  }
  if (!link.lifecycle) {
    link.lifecycle = create(link.container);
    link.claim?.(link.lifecycle);
  }
  return link.lifecycle as L;
}

function patchLoader(loader: Loader, links: WeakMap<ModulesContainer, Link>): void {
  intercept(loader, 'createInstancesOfDependencies', async (proceed, args, { container }) => {
    const known = links.get(container.getModules());
    if (known) return proceed(...args).then(() => known.lifecycle?.loaded());

    let built: Promise<void> | undefined;
    const claim = (lifecycle: Lifecycle): void => {
      built = lifecycle.build(building);
      built.catch(ignore);
    };
    links.set(container.getModules(), { container, claim });
    const building = proceed(...args);
    // Another provider may fail before ours has been built, which takes only promise callbacks.
    await building.catch(nextTurn);
    return built ?? building;
  });
}

function patchContext(context: Application): void {
  intercept(context, 'selectContextModule', (proceed, _, app) => {
    proceed();
    const lifecycle = lifecycleOf(app);
    if (lifecycle && 'listen' in app) shadowServing(app as ServingApplication, lifecycle);
  });
  intercept(context, 'init', (proceed, _, app) => {
    return lifecycleOf(app)?.start(app, 'init', proceed) ?? proceed();
  });
  intercept(context, 'close', (proceed, [signal], app) => {
    return lifecycleOf(app)?.close(signal) ?? proceed(signal);
  });
  intercept(context, 'enableShutdownHooks', (proceed, args, app) => {
    const lifecycle = lifecycleOf(app);
    lifecycle?.enableShutdownHooks(args[0]);
    return lifecycle ? app : proceed(...args);
  });

  const callers = {
    callInitHook: 'onModuleInit',
    callBootstrapHook: 'onApplicationBootstrap',
  } as const;
  for (const caller of ['callInitHook', 'callBootstrapHook'] as const) {
    const original = context[caller];
    intercept(context, caller, (proceed, _, app) => {
      const lifecycle = lifecycleOf(app);
      if (!lifecycle) return proceed();
      // One module at a time, so that a trigger stops the start-up between two of them.
      let current: ModuleRecord;
      const narrowed = Object.create(app, {
        getModulesToTriggerHooksOn: { value: () => [current] },
      });
      return lifecycle.initialise(callers[caller], app.getModulesToTriggerHooksOn(), (module) => {
        current = module;
        return original.call(narrowed);
      });
    });
  }
}

/** These are overridden by Nest's subclasses, where the patches above do not reach. */
function shadowServing(app: ServingApplication, lifecycle: Lifecycle): void {
  lifecycle.adopt(app);
  for (const method of ['init', 'listen'] as const) {
    intercept(app, method, (proceed, args) =>
      lifecycle.start(app, method, () => proceed(...(args as []))),
    );
  }
  // Disposing of a hybrid application marks its microservices as terminated, and then closes them.
  intercept(app, 'close', (proceed, [signal]) =>
    app.isTerminated ? proceed() : lifecycle.close(signal),
  );
}
