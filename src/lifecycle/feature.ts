import type { Server } from 'node:net';
import type { ShutdownEvent } from '../engine/events.js';
import type { Phase } from '../engine/phase.js';
import type { ShutdownReason } from '../engine/reason.js';
import type { Step } from '../engine/step.js';
import type { ServingApplication } from '../nest-compat/application.js';
import type { Provider, Providers } from '../nest-compat/providers.js';
import type { Log } from './log.js';
import type { Settings } from './settings.js';
import type { Sources } from './sources.js';

/** Where an application is in its life. Only `'ready'` should get traffic. */
export type ShutdownState = 'starting' | 'ready' | 'draining' | 'stopped';

/** A built-in part of the library. The methods stand in the order in which they are called. */
export interface Feature {
  /** When options have arrived, and when a closed application starts again. May fail the start-up. */
  onOptions?(): unknown;
  /** With each instance, as soon as Nest has built it, and so before anything that injects it. */
  onProvider?(provider: Provider): void;
  /** All providers have been built, or those of a lazily loaded module. May fail the start-up. */
  onBuilt?(): void;
  /** Gives a better error than Nest's for providers that could not be built, if it has one. */
  explain?(error: unknown): Error | undefined;
  /** While an HTTP application or a microservice is being constructed. */
  onApplication?(app: ServingApplication): void;
  /** Its `init()` or `listen()` is about to run. */
  onStart?(app: ServingApplication): void;
  /** The `onModuleInit` hooks are about to run. */
  onInit?(): void;
  onReady?(): void;
  /** Its HTTP servers that listen. */
  servers?(): Server[];
  /** A health check has been asked that fails once a shutdown has begun. */
  onReadinessAsked?(): void;
  /** The steps are about to be collected: a last chance to add sources. */
  beforeSteps?(): void;
  /** Its steps other than those of sources. Asked for as Announce begins, and for a plan. */
  steps?(): Step[];
  /** The steps of one instance, asked for at the same times. */
  stepsOf?(provider: Provider): Step[];
  /** A phase is about to begin. */
  onPhase?(phase: Phase): void;
  /** The readiness delay begins. */
  onDelay?(reason: ShutdownReason): void;
  /** For observing only. */
  onEvent?(event: ShutdownEvent): void;
  /** A closed application starts again, as one that several tests share does. */
  onReopen?(): void;
}

/** What a feature may use. */
export interface Host {
  readonly providers: Providers;
  readonly sources: Sources;
  readonly settings: Settings;
  readonly state: ShutdownState;
  /** Fires at the trigger. */
  readonly stopping: AbortSignal;
  /** Whether traffic was being pushed to the application when the trigger came. */
  readonly wasListening: boolean;
  /** Whether the application has a server, and none listens yet. */
  readonly isAboutToListen: boolean;
  /** Whether the application uses our terminus indicator or the `probes` option. */
  readonly hasOwnReadiness: boolean;
  readonly log: Log;
  /** A signal that fires when `phase` begins. */
  beginOf(phase: Phase): AbortSignal;
  /** Adds a step, also during the shutdown. The result removes it. */
  addStep(step: Step): () => void;
  /** Makes a step a hook: what it starts is followed, and in Close it waits for the calls that need it. */
  asHook(step: Step): Step;
  /** To be called by a health check that fails once a shutdown has begun. */
  noteReadinessAsked(): void;
  /** Resolves when running calls have ended, when their allowance has, or when `signal` fires. */
  whileCallsFinish(signal: AbortSignal): Promise<void>;
  /** Shuts down, and ends the process. */
  exit(reason: ShutdownReason): void;
}

export type FeatureFactory = (host: Host) => Feature;
