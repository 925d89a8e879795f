import type { INestApplication, Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { config } from './config.js';

export function createApp(module: Type): Promise<INestApplication> {
  return config.platform === 'fastify'
    ? NestFactory.create(module, new FastifyAdapter())
    : NestFactory.create(module);
}
