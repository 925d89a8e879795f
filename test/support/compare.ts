import { expect } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { ShutdownModule } from '../../src/index.js';
import { afterTest } from './cleanup.js';
import { launch } from './launch.js';

const SILENT = { log() {}, warn() {}, error() {} };

/** Gives a `compile(metadata, configure?)` that imports our module, or does not. */
export const compiler =
  (withModule: boolean, module = ShutdownModule.forRoot()) =>
  async (metadata = {}, configure = (builder) => builder) => {
    const imports = [...(withModule ? [module] : []), ...(metadata.imports ?? [])];
    const builder = Test.createTestingModule({ ...metadata, imports }).setLogger(SILENT);
    return configure(builder).compile();
  };

/** Runs a scenario on Nest alone and with the module. What it observes must be the same, and is given. */
export async function compare(scenario, module?) {
  const alone = await scenario(compiler(false));
  expect(await scenario(compiler(true, module))).toEqual(alone);
  return alone;
}

/** `compare()` for a scenario that needs one application, initialised, and closed afterwards. */
export const compareIn = (createMetadata, scenario) =>
  compare(async (compile) => {
    const app = await compile(createMetadata());
    afterTest(() => app.close());
    return scenario(await app.init());
  });

/** The same for a scenario of test/fixtures/alike.ts in a real process: what it says, and its exit. */
export async function compareProcesses(
  scenario: string,
  drive = (_app) => {},
  options = {},
  config = {},
) {
  const [alone, withModule] = await Promise.all(
    [false, true].map(async (hasModule) => {
      const app = launch('alike', { scenario, hasModule, ...config }, options);
      await drive(app);
      return { exit: await app.exit, said: app.said };
    }),
  );
  expect(withModule).toEqual(alone);
  return alone;
}

/** What a call gives or throws. */
export async function outcomeOf(call) {
  try {
    return { value: await call() };
  } catch (error) {
    return { error: error?.message ?? error };
  }
}
