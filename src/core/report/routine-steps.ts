// Nothing at run time tells a package's class from the application's, so these are known by name. The hook of any
// other package is listed like the application's own, as it may close a connection.
const ROUTINE = [
  /^Nest servers$/,
  // @nestjs/terminus, from version 12 on and before it.
  /^(HealthCheckExecutor|GracefulShutdownService)\.beforeApplicationShutdown$/,
  // @nestjs/schedule, @nestjs/event-emitter, @nestjs/bullmq and @nestjs/throttler.
  /^(SchedulerOrchestrator|EventSubscribersLoader|BullExplorer|ThrottlerStorageService)\./,
  // @nestjs/graphql and @nestjs/observe.
  /^(GraphQLModule|\w+ObserveAgentService|NodeRuntimeMetricsService|StdoutForwarderService)\./,
];

/** Whether the step is housekeeping of Nest's own packages, which a reader cares about only if it is slow. */
export const isRoutine = ({ name }: { name: string }): boolean =>
  ROUTINE.some((one) => one.test(name));
