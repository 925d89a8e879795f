// The members of Nest's application objects that this library uses, many of them private to Nest, and the
// functions that read them.
import type { Server } from 'node:net';
import { Logger } from '@nestjs/common';
import { NestApplicationContext, NestFactory } from '@nestjs/core';
import type { ApplicationConfig, ModulesContainer, NestContainer } from '@nestjs/core';

/** Nest's internal `Module` object, which holds the providers of one module. */
export type ModuleRecord = ModulesContainer extends Map<string, infer M> ? M : never;

export interface Container {
  getModules(): ModulesContainer;
}

/** An HTTP application, a microservice or a bare context. Several may share one container. */
export interface Application {
  readonly container: Container;
  readonly isInitialized: boolean;
  init(): Promise<unknown>;
  close(signal?: string): Promise<void>;
  enableShutdownHooks(signals?: readonly string[]): unknown;
  selectContextModule(): void;
  getModulesToTriggerHooksOn(): ModuleRecord[];
  callInitHook(): Promise<void>;
  callBootstrapHook(): Promise<void>;
  prepareClose?(): Promise<void>;
  dispose(): Promise<void>;
}

/** An HTTP application or a microservice. Outside this folder, use it through the functions below. */
export interface ServingApplication extends Application {
  listen(...args: unknown[]): Promise<unknown>;
  readonly socketModule?: { readonly webSocketsController?: object } | null;
  readonly microservicesModule?: {
    readonly clientsContainer?: { getAllClients(): object[] };
  } | null;
  /** This member and the next four are those of an HTTP application. */
  readonly config?: ApplicationConfig;
  readonly appOptions?: { readonly forceCloseConnections?: boolean };
  readonly httpAdapter?: { getInstance(): unknown };
  readonly microservices?: readonly Application[];
  getHttpServer?(): Server;
  /** This member and the rest are those of a microservice. */
  readonly applicationConfig?: ApplicationConfig;
  readonly serverInstance?: object;
  /** Nest 10's name for `serverInstance`. */
  readonly server?: object;
  isTerminated?: boolean;
}

export const isServing = (app: Application): app is ServingApplication => 'listen' in app;

export const isInitialised = (app: Application): boolean => app.isInitialized;

export const isHttp = (app: ServingApplication): boolean => app.httpAdapter !== undefined;

export const forcesClose = (app: ServingApplication): boolean =>
  Boolean(app.appOptions?.forceCloseConnections);

/** The server of an HTTP application, once the application has been constructed. A microservice has none. */
export function httpServerOf(app: ServingApplication): Server | undefined {
  return app.httpAdapter && app.getHttpServer!();
}

/** The Express or Fastify instance of an HTTP application. */
export const frameworkOf = (app: ServingApplication): unknown => app.httpAdapter!.getInstance();

/** The transport server of a microservice. */
export const rpcServerOf = (app: Application): object | undefined =>
  (app as ServingApplication).serverInstance ?? (app as ServingApplication).server;

/** The proxies of `@Client()` properties. They exist from just before `onModuleInit`. */
export const decoratedClientsOf = (app: Application): object[] =>
  (app as ServingApplication).microservicesModule?.clientsContainer?.getAllClients() ?? [];

/** The `ApplicationConfig` on which the user, or else Nest, sets the WebSocket adapter. */
export const socketConfigOf = (app: ServingApplication): { setIoAdapter(adapter: never): void } =>
  (app.config ?? app.applicationConfig)!;

/**
 * Asks Nest in which order it initialises the modules. A new context is asked, because a start-up may fail
 * before it has an application, and an application's own list lacks the modules that were loaded lazily.
 */
export function modulesInInitOrder(container: Container): ModuleRecord[] {
  return new NestApplicationContext(container as NestContainer)['getModulesToTriggerHooksOn']();
}

/** Whether Nest would end the process after a failed start-up, with no logger to say why. */
export function abortsSilently(): boolean {
  return !Logger['staticInstanceRef'] && NestFactory['abortOnError'];
}

/** Whether `app` is a microservice that belongs to one of the `others`. */
export function isConnected(app: Application, others: Iterable<ServingApplication>): boolean {
  return [...others].some(({ microservices }) => microservices?.includes(app));
}

/**
 * Whether `app` runs by itself: it is not a microservice of one of `all`, and no other application that
 * shares its providers has started.
 */
export function isAlone(app: Application, all: ReadonlySet<ServingApplication>): boolean {
  const others = [...all].filter((other) => other !== app && !isConnected(other, all));
  return !isConnected(app, all) && !others.some(isInitialised);
}

/** Closes Nest's servers and `@Client()` proxies, and calls no lifecycle hook. */
export async function disposeOf(apps: ReadonlySet<ServingApplication>): Promise<void> {
  for (const app of apps) {
    if (isConnected(app, apps)) continue;
    await app.prepareClose?.();
    await app.dispose();
  }
}
