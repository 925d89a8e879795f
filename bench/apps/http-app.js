import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';

/** A listening application with `handler` at `/`, with ShutdownModule or without. */
export async function startHttpApp({ withModule, platform = 'express', handler }) {
  class Routes {
    home() {
      return handler();
    }
  }
  Get()(Routes.prototype, 'home', Object.getOwnPropertyDescriptor(Routes.prototype, 'home'));
  Controller()(Routes);
  const library = withModule && (await import('nestjs-predestroy'));
  class AppModule {}
  Module({ imports: library ? [library.ShutdownModule.forRoot()] : [], controllers: [Routes] })(
    AppModule,
  );

  const adapter =
    platform === 'fastify' ? [new (await import('@nestjs/platform-fastify')).FastifyAdapter()] : [];
  const app = await NestFactory.create(AppModule, ...adapter, { logger: false });
  const server = app.getHttpServer();
  server.keepAliveTimeout = 600_000;
  await app.listen(0, '127.0.0.1');
  return {
    server,
    port: server.address().port,
    shutdown: library && app.get(library.ShutdownService),
  };
}
