import { mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { BackgroundWorker } from '../../src/index.js';
import { scratchFolder } from '../support/cleanup.js';
import { launch } from '../support/launch.js';

async function started(behaviour, worker = {}, config = {}) {
  const app = launch('workers', { behaviour, worker, ...config });
  await app.ready();
  return app;
}

describe('@BackgroundWorker', () => {
  test.each([
    [undefined, 'drain'],
    ['announce', 'intake'],
    ['close', 'close'],
  ])('instances of phase %s start when ready, and are awaited in %s', async (phase, awaitedIn) => {
    const app = await started('works', { instances: 2, phase });
    await app.settle();
    expect(app.said).toEqual(['started 0 when ready', 'started 1 when ready', 'ready']);
    await app.terminateUntil(awaitedIn);
    app.open('work');
    await app.expectExit(143);
    app.expectOrder(
      'told 1',
      `phase ${phase ?? 'drain'}`,
      'wrote item 0',
      'wrote item 1',
      'database closed',
      'shipped',
    );
    expect(app.step('Processor.run[1]').phase).toBe(awaitedIn);
  });

  test('an AbortError after the signal is a clean stop', async () => {
    const app = await started('aborts');
    app.kill();
    await app.expectExit(143);
  });

  test('one that ignores its signal times out, and is named with its index', async () => {
    const app = await started(
      'deaf',
      { name: 'scanner', instances: 3 },
      { options: { timeout: '600ms' } },
    );
    app.kill();
    await app.expectExit(1);
    expect(app.report.steps.filter(({ status }) => status !== 'ok')).toMatchObject([
      { name: 'scanner[1]', status: 'timed-out' },
    ]);
    app.expectOrder('database closed', 'shipped');
  });

  test('one that returns is finished, and that is logged', async () => {
    const app = await started('returns');
    await app.waitForOutput(/\[BackgroundWorker\] .*Worker Processor\.run has finished/);
    app.kill();
    await app.expectExit(143);
    expect(app.report.reason.kind).toBe('signal');
  });

  test.each([
    [{}, 1],
    [{ onError: 'retry', maxRetries: 2 }, 3],
  ])('with %j, failure %i brings the application down in order', async (worker, failures) => {
    const app = launch('workers', { behaviour: 'throws', worker });
    await app.expectExit(1);
    expect(app.said.filter((line) => line.startsWith('started'))).toHaveLength(failures);
    expect(app.stderr).toMatch(new RegExp(`after an error:\\nError: failure ${failures}\\n +at `));
    expect(app.stderr).toMatch(/\[BackgroundWorker\] .*Worker Processor\.run failed/);
    expect(app.stderr.includes('retry 2 of 2 in')).toBe(failures > 1);
    app.expectOrder('database closed', 'shipped');
  });

  test('one that recovers keeps running', async () => {
    const app = await started('throws', { onError: 'retry' }, { failures: 1 });
    await app.waitForOutput(/started 0.*started 0/s);
    await app.waitForOutput(/\[BackgroundWorker\] .*failure 1; retry 1 in /);
    app.kill();
    await app.expectExit(143);
  });

  test("`onError: 'retry'` has no limit by default", async () => {
    const app = await started('throws', { onError: 'retry' });
    await app.waitForOutput(/failure 6; retry 6 in /);
    app.kill();
    await app.expectExit(143);
  });

  test('the log says which worker it is waiting for', async () => {
    const app = await started('works');
    app.kill();
    await app.waitForOutput(/Waiting for the worker Processor\.run to return; /);
    app.open('work');
    await app.expectExit(143);
  });

  test('a bad option is refused with its place', () => {
    const declare = () => {
      class A {
        @BackgroundWorker({ instances: 0 }) run() {}
      }
      return A;
    };
    expect(declare).toThrow(
      '@BackgroundWorker() on A.run: instances must be a whole number of 1 or more, but got 0.',
    );
  });
});

describe('restartOn', () => {
  /** A file laid out as Kubernetes mounts a ConfigMap. */
  function configMap() {
    const folder = scratchFolder();
    const file = join(folder, 'app.json');
    let version = 0;
    const publish = (content) => {
      mkdirSync(join(folder, `v${++version}`));
      writeFileSync(join(folder, `v${version}`, 'app.json'), content);
      symlinkSync(`v${version}`, join(folder, '..data_tmp'));
      renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
    };
    publish('old');
    symlinkSync('..data/app.json', file);
    const saveByRename = (content) => {
      writeFileSync(`${file}~`, content);
      renameSync(`${file}~`, file);
    };
    const write = (content) => writeFileSync(file, content);
    return {
      file,
      publish,
      saveByRename,
      write,
      options: { restartOn: { files: [file], jitter: '50ms' } },
    };
  }

  test.each(['write', 'saveByRename', 'publish'])(
    'new content by %s drains, and exits 75',
    async (change) => {
      const config = configMap();
      const app = await started('aborts', {}, { options: config.options });
      config[change]('new');
      await app.expectExit(75);
      expect(app.report.reason).toEqual({ kind: 'restart', detail: `${config.file} has changed` });
    },
  );

  test('a path that is missing at start-up is an error', async () => {
    const file = join(scratchFolder(), 'absent.json');
    const app = launch('workers', { options: { restartOn: { files: [file], jitter: 0 } } });
    await app.expectExit(1);
    expect(app.output).toContain(`restartOn.files names ${file}, which cannot be read (ENOENT`);
  });
});
