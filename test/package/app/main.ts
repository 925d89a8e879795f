import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';

void NestFactory.create(AppModule).then((app) => app.listen(process.env.PORT!, '127.0.0.1'));
