import type { Server } from 'node:net';
import type { ApplicationConfig, ModulesContainer } from '@nestjs/core';

export type ModuleRecord = ModulesContainer extends Map<string, infer M> ? M : never;

export interface Container {
  readonly contextOptions?: { readonly logger?: unknown; readonly abortOnError?: boolean };
  getModules(): ModulesContainer;
}

/** An HTTP application, a microservice or a bare context. Several may share one container. */
export interface Application {
  readonly container: Container;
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

/** An HTTP application or a microservice. */
export interface ServingApplication extends Application {
  listen(...args: unknown[]): Promise<unknown>;
  readonly socketModule?: { readonly webSocketsController?: object } | null;
  readonly microservicesModule?: {
    readonly clientsContainer?: { getAllClients(): object[] };
  } | null;
  /** Of an HTTP application. */
  readonly config?: ApplicationConfig;
  readonly httpAdapter?: object;
  readonly microservices?: readonly Application[];
  getHttpServer?(): Server;
  /** Of a microservice. */
  readonly applicationConfig?: ApplicationConfig;
  isTerminated?: boolean;
}

/** Whether `app` is a microservice that belongs to one of the `others`. */
export function isConnected(app: Application, others: Iterable<ServingApplication>): boolean {
  return [...others].some(({ microservices }) => microservices?.includes(app));
}

/** Closes Nest's servers and `@Client()` proxies, and calls no lifecycle hook. */
export async function disposeOf(apps: ReadonlySet<ServingApplication>): Promise<void> {
  for (const app of apps) {
    if (isConnected(app, apps)) continue;
    await app.prepareClose?.();
    await app.dispose();
  }
}
