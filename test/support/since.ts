import { test } from '@jest/globals';
import { isAtLeast } from './packages.js';

/** `test` for what Nest itself can do only from this version on. On an older one it is skipped. */
export const testSinceNest = (version: string) =>
  isAtLeast('@nestjs/core', version) ? test : test.skip;
