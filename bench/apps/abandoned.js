import 'reflect-metadata';
import { setTimeout } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import {
  ExecutorModule,
  getExecutorToken,
  ShutdownModule,
  ShutdownService,
} from 'nestjs-predestroy';

const [count, timeout] = process.argv.slice(2).map(Number);
const imports = [
  ShutdownModule.forRoot({ timeout }),
  ExecutorModule.register({ name: 'tasks', queueCapacity: Infinity, drainTimeout: 0 }),
];
const logger = { log() {}, warn() {}, error() {} };
const app = await NestFactory.createApplicationContext({ module: class {}, imports }, { logger });

const executor = app.get(getExecutorToken('tasks'));
const [hangs, onAbandoned] = [() => new Promise(() => {}), () => setTimeout(50)];
for (let index = 0; index < count; index++) void executor.submit(hangs, { onAbandoned });

await app.close('SIGTERM');
const { durationMs } = app.get(ShutdownService).report;
process.send({ ms: durationMs, mb: process.resourceUsage().maxRSS / 1000 });
