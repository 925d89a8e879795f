// The public names.
export {
  ExecutorModule,
  type ExecutorModuleAsyncOptions,
  type ExecutorModuleOptions,
} from './executor/executor.module.js';
export type { PreDestroyOptions, RegisterOptions, ShutdownHook } from './hooks/hook-options.js';
export type { ShutdownModuleOptions } from './module/options.js';
export { PreDestroy } from './hooks/pre-destroy.decorator.js';
export { ShutdownHealthIndicator, type ShutdownHealth } from './health/shutdown.health.js';
export { ShutdownModule, type ShutdownModuleAsyncOptions } from './module/shutdown.module.js';
export { ShutdownService } from './service/shutdown.service.js';
export { withPreDestroy } from './hooks/with-pre-destroy.js';
export type { WorkSource, WorkSourceOptions } from './service/work-source.js';
export { ShuttingDownError, StepTimeoutError } from './core/errors.js';
export type { ShutdownEvent } from './core/report/events.js';
export { Phase } from './core/phase.js';
export type { PlanData, PlannedStep, Wait, WaitReason } from './core/plan/plan-data.js';
export type { ShutdownPlan } from './core/plan/plan.js';
export type { ShutdownReason } from './process/reason.js';
export type {
  CountedWork,
  NamedWork,
  ShutdownReport,
  StepReport,
  WorkCause,
} from './core/report/report.js';
export type { ShutdownContext } from './core/step.js';
export { CallGate } from './call-gate/call-gate.js';
export { getExecutorToken } from './executor/executor-token.js';
export { InjectExecutor } from './executor/inject-executor.decorator.js';
export { QueueFullError, TaskExecutor } from './executor/task-executor.js';
export type { Task, TaskExecutorOptions, TaskOptions } from './executor/task-options.js';
export { Swappable } from './swappable/swappable.js';
export {
  BackgroundWorker,
  type BackgroundWorkerOptions,
  type WorkerContext,
} from './workers/background-worker.decorator.js';
export type { IntegrationName } from './integrations/list.js';
export type { ShutdownState } from './core/app-run.js';
export type { Leftovers } from './process/leftovers.js';
export type { Work } from './tracking/in-flight.js';
export type { FinishContext } from './core/source.js';
export type { Duration } from './util/option-checks.js';
