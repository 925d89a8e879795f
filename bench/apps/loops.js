import { setTimeout } from 'node:timers/promises';
import { Inject, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ShutdownModule, ShutdownService } from 'nestjs-predestroy';

/** A provider that injects the database, and has a loop that its own hook stops. */
function poller() {
  class Poller {
    isStopped = false;
    onModuleInit() {
      void this.loop();
    }
    async loop() {
      while (!this.isStopped) await setTimeout(50);
    }
    onModuleDestroy() {
      this.isStopped = true;
    }
  }
  Inject('database')(Poller, undefined, 0);
  Injectable()(Poller);
  return Poller;
}

const database = { provide: 'database', useValue: { onModuleDestroy() {} } };
const providers = [database, ...Array.from({ length: Number(process.argv[2]) }, poller)];
class AppModule {}
Module({ imports: [ShutdownModule.forRoot()], providers })(AppModule);

const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
await setTimeout(300);
globalThis.gc();
const before = process.cpuUsage();
await app.close('SIGTERM');
const { user, system } = process.cpuUsage(before);
if (!app.get(ShutdownService).report.clean) throw new Error('The loops were not waited for.');
process.send((user + system) / 1000);
