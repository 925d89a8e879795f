import { expect, test } from '@jest/globals';
import { describePhases } from './verdict.js';

const linesOf = (times) =>
  describePhases({
    steps: Object.entries(times).map(([name, durationMs]) => ({
      name,
      durationMs,
      phase: 'close',
    })),
  });

test("a phase's line has the application's hooks and those that close a connection, however brief", () => {
  const lines = linesOf({
    'Orders.onModuleDestroy': 0,
    'HealthCheckExecutor.beforeApplicationShutdown': 0,
    'SchedulerOrchestrator.beforeApplicationShutdown': 0,
    'Nest servers': 1,
    'BullExplorer.onApplicationShutdown': 0,
    'HttpObserveAgentService.onModuleDestroy': 0,
    'TypeOrmCoreModule.onApplicationShutdown': 0,
  });
  expect(lines).toEqual([
    'close: Orders.onModuleDestroy 0 ms, TypeOrmCoreModule.onApplicationShutdown 0 ms',
  ]);
});

test.each([
  [49, []],
  [50, ['close: Nest servers 50 ms']],
])('a routine step of %i ms gives the lines %j', (ms, lines) => {
  expect(linesOf({ 'Nest servers': ms })).toEqual(lines);
});

test('of more than ten steps, the line has the slow ones and the last', () => {
  const hooks = Object.fromEntries(Array.from({ length: 20 }, (_, index) => [`hook${index}`, 3]));
  const [line] = linesOf({ slow: 900, ...hooks, database: 1 });
  expect(line).toMatch(
    /^close: slow 900 ms, hook12 3 ms, .*hook19 3 ms, database 1 ms and 12 more$/,
  );
});
