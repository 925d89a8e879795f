import type { ModulesContainer } from '@nestjs/core';
import type { ShutdownEvent } from '../engine/events.js';
import type { Phase } from '../engine/phase.js';
import type { ShutdownReason } from '../engine/reason.js';
import type { Step } from '../engine/step.js';
import type { ServingApplication } from './internals/application.js';
import type { Provider } from './internals/providers.js';
import type { Log } from './log.js';
import type { Settings } from './options.js';
import type { WorkSource, WorkSourceOptions } from './work-source.js';

export type ShutdownState = 'starting' | 'ready' | 'draining' | 'stopped';

/** A built-in feature. Each method is called at its point in the life of the application. */
export interface Extension {
  /** Whether it makes the application a service, as opposed to a script. */
  readonly serves?: boolean;
  /** Whether traffic is pushed to it, which calls for the readiness delay. */
  readonly listens?: boolean;
  /** Once for each import of the module, while the providers are built. May fail the start-up. */
  onOptions?(): unknown;
  /** With the instances that are new: before `onModuleInit`, and again for those built later. */
  onProviders?(providers: readonly Provider[]): void;
  /** While the application object is being constructed. */
  onApplication?(app: ServingApplication): void;
  onReady?(): void;
  /** The readiness delay begins. */
  onDelay?(reason: ShutdownReason): void;
  onEvent?(event: ShutdownEvent): void;
  /** Its steps. Asked for when Announce begins, and for a plan. */
  steps?(): Step[];
  /** The steps of one instance, asked for at the same times. */
  stepsOf?(provider: Provider): Step[];
}

/** What an extension may use. */
export interface Host {
  readonly modules: ModulesContainer;
  readonly settings: Settings;
  readonly state: ShutdownState;
  readonly stopping: AbortSignal;
  readonly log: Log;
  /** A signal that fires when `phase` begins. */
  beginOf(phase: Phase): AbortSignal;
  /** The result removes the step. */
  addStep(step: Step): () => void;
  addSource(options: WorkSourceOptions): WorkSource;
  /** Shuts down, and ends the process. */
  exit(reason: ShutdownReason): void;
}

export type ExtensionFactory = (host: Host) => Extension;
