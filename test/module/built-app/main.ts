// builds.spec.ts builds this file with each compiler. esbuild emits no type metadata, hence `@Inject()`.
import { once } from 'node:events';
import { Controller, Inject, Injectable, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { ShutdownModule } from 'nestjs-predestroy';

const say = (line: string) => console.log(`> ${line}`);

/** Waits until the test opens this gate. */
async function gate(name: string) {
  while ((await once(process, 'message'))[0] !== name);
}

@Injectable()
class Database {
  onModuleDestroy() {
    say('database closed');
  }
}

@Injectable()
class Mail {
  constructor(@Inject(Database) readonly database: Database) {}

  async method() {
    await gate('method');
    say('wrote method');
  }

  arrow = async () => {
    await gate('arrow');
    say('wrote arrow');
  };
}

@Controller()
class Routes {
  constructor(@Inject(Mail) private readonly mail: Mail) {}

  @Post()
  order() {
    void this.mail.method();
    void this.mail.arrow();
  }
}

@Module({ imports: [ShutdownModule.forRoot()], controllers: [Routes], providers: [Database, Mail] })
class AppModule {}

async function main() {
  const app = await NestFactory.create(AppModule, new ExpressAdapter());
  await app.listen(0, '127.0.0.1');
  say(`ready ${app.getHttpServer().address().port}`);
}
void main();
