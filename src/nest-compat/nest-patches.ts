// Dependency injection offers no way to reach the application object, so a few of Nest's prototypes are
// patched. The patches change only an application whose container has `ShutdownModule`. Checked against Nest
// 10.4 to 12.8.
import { ModuleRef, ModulesContainer, NestApplicationContext } from '@nestjs/core';
import { Injector } from '@nestjs/core/injector/injector.js';
import { InstanceLoader } from '@nestjs/core/injector/instance-loader.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { patch } from '../util/patch.js';
import { hasMethods, isObject, viewOf } from '../util/shape.js';
import { ignore } from '../util/waiters.js';
import {
  isServing,
  type Application,
  type Container,
  type ModuleRecord,
  type ServingApplication,
} from './application.js';
import { originals, undecorated, type Built, type Construction } from './providers.js';
import { checkScan, describePackage, usingInternals } from './self-check.js';

/** One of Nest's two rounds of init hooks. */
export interface ModuleInit {
  readonly app: Application;
  readonly hook: 'onModuleInit' | 'onApplicationBootstrap';
  readonly modules: readonly ModuleRecord[];
  /**
   * Lets Nest run the round. Nest's loop takes its modules from `iterate()`, which must yield `modules`. It
   * asks for the next one when the hooks of the last have ended.
   */
  run(iterate: () => Iterator<ModuleRecord>): Promise<void>;
}

/** Is told of each instance while Nest constructs it, so that calls that begin in a constructor are counted. */
interface ConstructionListener {
  /** Nest's injector is about to build an instance. `proceed` builds it. */
  construct<T>(construction: Construction, proceed: () => T): T;
  /** A constructor has returned, and an `instanceDecorator` is about to wrap its instance. */
  constructed(instance: unknown): void;
  /** `moduleRef.create()` has begun to build an instance. */
  create(construction: Construction, creation: Promise<object>): void;
}

/**
 * What the patches call in place of Nest's own start-up and shutdown of an application. `Coordinator`
 * implements it. A `proceed` argument calls Nest's original method.
 */
export interface Lifecycle {
  /** Builds the providers. `check`, called afterwards, throws if Nest's internals are not what we expect. */
  buildProviders(proceed: () => Promise<void>, check: () => void): Promise<void>;
  /** Builds a lazily loaded module. */
  loadModule(proceed: () => Promise<void>): Promise<void>;
  readonly undeclared: ConstructionListener;
  /** Nest has built an instance, and has not yet injected it anywhere. */
  onInstanceBuilt(built: Built): void;
  /** An HTTP application or a microservice is under construction. */
  adopt(app: ServingApplication): void;
  start<T>(app: Application, method: 'init' | 'listen', proceed: () => Promise<T>): Promise<T>;
  initialise(init: ModuleInit): Promise<void>;
  /** Handles `app.close()`. For a microservice, `alone()` closes only its server, and runs no hook. */
  close(app: Application, signal: string | undefined, alone: () => Promise<void>): Promise<void>;
  enableShutdownHooks(signals: readonly string[] | undefined): void;
}

/** Returns a `Lifecycle` if the container has `ShutdownModule`. */
export type CreateLifecycle = (container: Container, isTesting: boolean) => Lifecycle | undefined;

/** Is called once an application without `ShutdownModule` has been built, except for a testing module. */
type OnMissing = (container: Container) => void;

/** What is used of Nest's `InstanceLoader`. */
interface Loader {
  readonly container: Container;
  readonly injector: { readonly options?: { readonly preview?: boolean } };
  createInstancesOfDependencies(modules?: ModulesContainer): Promise<void>;
}

/** What is used of Nest's `Injector`. */
interface Instantiator {
  readonly options?: { readonly instanceDecorator?: unknown };
  instanceDecorator(instance: unknown): unknown;
  loadMiddleware(wrapper: InstanceWrapper, collection: unknown, module: unknown): Promise<void>;
  instantiateClass(args: unknown[], wrapper: InstanceWrapper, ...rest: unknown[]): Promise<unknown>;
}

/** What is used of Nest's `ModuleRef`. */
interface Creator {
  readonly injector: { resolveConstructorParams(wrapper: InstanceWrapper): Promise<void> };
  instantiateClass(type: { prototype?: object }, ...rest: unknown[]): Promise<object>;
}

const lifecycles = new WeakMap<ModulesContainer, Lifecycle>();

/**
 * The lifecycle of the container that `holder` belongs to. `holder` is an application, module or `ModuleRef`.
 */
function lifecycleIn(holder: unknown): Lifecycle | undefined {
  const modules = (holder as { container?: Container } | undefined)?.container?.getModules();
  return modules && lifecycles.get(modules);
}

/** Installs the patches. Call it once, before any application is built. */
export function patchNest(create: CreateLifecycle, onMissing: OnMissing): void {
  usingInternals(() => {
    patchLoader(InstanceLoader.prototype as unknown as Loader, create, onMissing);
    patchInjector(Injector.prototype as unknown as Instantiator);
    patchModuleRef(ModuleRef.prototype as unknown as Creator);
    patchContext(NestApplicationContext.prototype as unknown as Application);
  });
}

/** The lifecycle of the application with these modules. If there is none, it throws an error that says why. */
export function lifecycleOf(modules: unknown): Lifecycle {
  const lifecycle = lifecycles.get(undecorated(modules as object) as ModulesContainer);
  if (lifecycle) return lifecycle;
  throw new Error(
    modules instanceof ModulesContainer
      ? 'ShutdownModule cannot join an application that has already been built, as it would with ' +
          'a lazily loaded module. Import ShutdownModule.forRoot() in the root module.'
      : `ShutdownModule cannot reach this application through ${describePackage('@nestjs/core')}. ` +
          'Two copies of @nestjs/core are probably installed: see `npm ls @nestjs/core`.',
  );
}

/**
 * Creates an application's lifecycle just before Nest builds the providers, and routes the build through it.
 */
function patchLoader(loader: Loader, create: CreateLifecycle, onMissing: OnMissing): void {
  patch(loader, 'createInstancesOfDependencies', async (proceed, args, { container, injector }) => {
    const modules = container.getModules();
    const build = (): Promise<void> => proceed(...args);
    const isLazy = args[0] !== undefined && args[0] !== modules;
    if (isLazy) return lifecycles.get(modules)?.loadModule(build) ?? build();
    // In preview mode Nest builds nothing.
    if (injector.options?.preview) return build();
    // Only the injector of @nestjs/testing has `setMocker()`.
    const isTesting = hasMethods(injector, ['setMocker']);
    const lifecycle = create(container, isTesting);
    if (!lifecycle) return isTesting ? build() : build().then(() => onMissing(container));
    lifecycles.set(modules, lifecycle);
    return lifecycle.buildProviders(build, () => usingInternals(() => checkScan(modules)));
  });
}

/** Tells the lifecycle of each instance that Nest's injector builds, before and after the construction. */
function patchInjector(injector: Instantiator): void {
  // Nest gives the wrapper of a middleware no `host`.
  const modulesOfMiddleware = new WeakMap<InstanceWrapper, unknown>();
  patch(injector, 'loadMiddleware', (proceed, args) => {
    modulesOfMiddleware.set(args[0], args[2]);
    return proceed(...args);
  });
  patch(injector, 'instantiateClass', (proceed, args, self) => {
    const wrapper = args[1];
    const lifecycle = lifecycleIn(wrapper.host ?? modulesOfMiddleware.get(wrapper));
    if (!lifecycle) return proceed(...args);
    const prototype: object | undefined = wrapper.inject ? undefined : wrapper.metatype?.prototype;
    // Nest's option `instrument.instanceDecorator` may replace the instance with a Proxy. Methods may then be
    // called on either of the two.
    if (self.options?.instanceDecorator) {
      patch(self, 'instanceDecorator', (decorate, [instance]) => {
        lifecycle.undeclared.constructed(instance);
        const decorated = decorate(instance);
        if (isObject(decorated) && decorated !== instance) originals.set(decorated, instance!);
        return decorated;
      });
    }
    const building = lifecycle.undeclared.construct({ provider: wrapper, prototype }, () =>
      proceed(...args),
    );
    // This callback runs before Nest's own `await` resumes. A rejection is ignored here, since Nest gets it
    // too.
    building.then(
      (instance) => lifecycle.onInstanceBuilt({ wrapper, instance, prototype }),
      ignore,
    );
    return building;
  });
}

/** `moduleRef.create()` calls the constructor itself, and not through the injector. */
function patchModuleRef(moduleRef: Creator): void {
  patch(moduleRef, 'instantiateClass', (proceed, args, self) => {
    const lifecycle = lifecycleIn(self);
    if (!lifecycle) return proceed(...args);
    // Nest's wrapper for the new instance tells what the class injects. Nest passes that wrapper only to the
    // injector, and does so synchronously. So the call is given a stand-in injector that captures the
    // wrapper.
    let provider: InstanceWrapper | undefined;
    const injector = viewOf(self.injector, {
      resolveConstructorParams(...params) {
        provider = params[0];
        return self.injector.resolveConstructorParams(...params);
      },
    });
    const creation = proceed.apply(viewOf(self, { injector }), args);
    if (provider) lifecycle.undeclared.create({ provider, prototype: args[0].prototype }, creation);
    return creation;
  });
}

/** Patches `NestApplicationContext`, the base class of HTTP applications and microservices. */
function patchContext(context: Application): void {
  // The constructors of both subclasses call this method, so it shows us each new application.
  patch(context, 'selectContextModule', (proceed, _, app) => {
    proceed();
    const lifecycle = lifecycleIn(app);
    if (lifecycle && isServing(app)) patchServing(app, lifecycle);
  });
  patch(context, 'init', (proceed, _, app) => {
    return lifecycleIn(app)?.start(app, 'init', proceed) ?? proceed();
  });
  patch(context, 'close', (proceed, [signal], app) => {
    return lifecycleIn(app)?.close(app, signal, proceed) ?? proceed(signal);
  });
  patch(context, 'enableShutdownHooks', (proceed, args, app) => {
    const lifecycle = lifecycleIn(app);
    lifecycle?.enableShutdownHooks(args[0]);
    return lifecycle ? app : proceed(...args);
  });

  const hooks = {
    callInitHook: 'onModuleInit',
    callBootstrapHook: 'onApplicationBootstrap',
  } as const;
  for (const caller of ['callInitHook', 'callBootstrapHook'] as const) {
    patch(context, caller, (proceed, _, app) => {
      const lifecycle = lifecycleIn(app);
      if (!lifecycle) return proceed();
      const modules = app.getModulesToTriggerHooksOn();
      const run: ModuleInit['run'] = (iterate) => {
        // Nest asks for the list before its first `await`. If a later Nest reads the list in another way, the
        // hooks still run as they do on Nest alone. It is a Proxy, because an array with an iterator of its own
        // makes V8 slow down every spread in the process.
        const followed = new Proxy(modules, {
          get: (_list, key) => (key === Symbol.iterator ? iterate : Reflect.get(modules, key)),
        });
        app.getModulesToTriggerHooksOn = () => followed;
        const round = proceed();
        Reflect.deleteProperty(app, 'getModulesToTriggerHooksOn');
        return round;
      };
      return lifecycle.initialise({ app, hook: hooks[caller], modules, run });
    });
  }
}

/**
 * Patches `init`, `listen` and `close` on one HTTP application or microservice. Nest's subclasses have their
 * own versions of these methods, which the patches of `NestApplicationContext` do not reach.
 */
function patchServing(app: ServingApplication, lifecycle: Lifecycle): void {
  lifecycle.adopt(app);
  patch(app, 'init', (proceed) => lifecycle.start(app, 'init', proceed));
  patch(app, 'listen', (proceed, args) => lifecycle.start(app, 'listen', () => proceed(...args)));
  patch(app, 'close', (proceed, [signal]) => {
    // A microservice that is marked as terminated closes its server and nothing else.
    const alone = (): Promise<void> => {
      app.isTerminated = true;
      return proceed();
    };
    return app.isTerminated ? proceed() : lifecycle.close(app, signal, alone);
  });
}
