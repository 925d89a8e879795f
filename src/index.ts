export { ShuttingDownError } from './engine/errors.js';
export type { ShutdownEvent } from './engine/events.js';
export type { Duration } from './engine/option-checks.js';
export { Phase } from './engine/phase.js';
export type { ShutdownPlan } from './engine/plan.js';
export type { PlannedStep } from './engine/plan-data.js';
export type { ShutdownReason } from './engine/reason.js';
export type { ShutdownReport, StepReport } from './engine/report.js';
export type { ShutdownContext } from './engine/step.js';
export {
  ExecutorModule,
  type ExecutorModuleAsyncOptions,
  type ExecutorModuleOptions,
} from './executor.module.js';
export { ShutdownHealthIndicator } from './health/shutdown.health.js';
export {
  BackgroundWorker,
  type BackgroundWorkerOptions,
  type WorkerContext,
} from './nest/background-worker.decorator.js';
export { getExecutorToken } from './nest/executor-token.js';
export type { ShutdownState } from './nest/extension.js';
export type { PreDestroyOptions, RegisterOptions, ShutdownHook } from './nest/hook-options.js';
export { InjectExecutor } from './nest/inject-executor.decorator.js';
export type { ShutdownModuleOptions } from './nest/options.js';
export { PreDestroy } from './nest/pre-destroy.decorator.js';
export { ShutdownService } from './nest/shutdown.service.js';
export type { WorkSource, WorkSourceOptions } from './nest/work-source.js';
export { ShutdownModule, type ShutdownModuleAsyncOptions } from './shutdown.module.js';
export { CallGate } from './work/call-gate.js';
export { Swappable } from './work/swappable.js';
export { QueueFullError, TaskExecutor } from './work/task-executor.js';
export type { Task, TaskExecutorOptions, TaskOptions } from './work/task-options.js';
