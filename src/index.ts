// The public names.
export {
  ExecutorModule,
  type ExecutorModuleAsyncOptions,
  type ExecutorModuleOptions,
} from './api/executor.module.js';
export type { PreDestroyOptions, RegisterOptions, ShutdownHook } from './api/hook-options.js';
export type { ShutdownModuleOptions } from './api/options.js';
export { PreDestroy } from './api/pre-destroy.decorator.js';
export { ShutdownHealthIndicator, type ShutdownHealth } from './api/shutdown.health.js';
export { ShutdownModule, type ShutdownModuleAsyncOptions } from './api/shutdown.module.js';
export { ShutdownService } from './api/shutdown.service.js';
export { withPreDestroy } from './api/with-pre-destroy.js';
export type { WorkSource, WorkSourceOptions } from './api/work-source.js';
export { ShuttingDownError, StepTimeoutError } from './engine/errors.js';
export type { ShutdownEvent } from './engine/events.js';
export { Phase } from './engine/phase.js';
export type { PlanData, PlannedStep, Wait, WaitReason } from './engine/plan-data.js';
export type { ShutdownPlan } from './engine/plan.js';
export type { ShutdownReason } from './engine/reason.js';
export type {
  CountedWork,
  Leftovers,
  NamedWork,
  ShutdownReport,
  StepReport,
  WorkCause,
} from './engine/report.js';
export type { ShutdownContext } from './engine/step.js';
export { CallGate } from './features/call-gate.js';
export { getExecutorToken } from './features/executor/executor-token.js';
export { InjectExecutor } from './features/executor/inject-executor.decorator.js';
export { QueueFullError, TaskExecutor } from './features/executor/task-executor.js';
export type { Task, TaskExecutorOptions, TaskOptions } from './features/executor/task-options.js';
export { Swappable } from './features/swappable.js';
export {
  BackgroundWorker,
  type BackgroundWorkerOptions,
  type WorkerContext,
} from './features/workers/background-worker.decorator.js';
export type { IntegrationName } from './integrations/list.js';
export type { ShutdownState } from './lifecycle/run.js';
export type { Work } from './tracking/in-flight.js';
export type { FinishContext } from './tracking/source.js';
export type { Duration } from './util/option-checks.js';
