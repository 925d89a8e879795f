import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { afterTest, scratchFolder } from './cleanup.js';
import { withoutTimingWarnings } from './nest-log.js';
import { FIXTURES, NEST } from './packages.js';

export { FIXTURES, NEST };

/** Set by `npm run test:long`: load tests are repeated, and no fixture is bundled for speed. */
export const IS_LONG = process.env.LONG === '1';

/** The bundle of a fixture if it has one, since that starts in a third of the time. */
export function fixturePath(name: string) {
  const bundle = join(FIXTURES, 'bundles', `${name}.js`);
  const isBundled = name.endsWith('.min') || (!IS_LONG && existsSync(bundle));
  return isBundled ? bundle : join(FIXTURES, `${name}.js`);
}

export type Fixture = ReturnType<typeof launch>;

/** What follows `verb` in each line that the fixture has begun with it. */
export const linesOf = (app, verb) =>
  app.said.flatMap((line) => (line.startsWith(`${verb} `) ? line.slice(verb.length + 1) : []));

/**
 * Starts test/fixtures/<name>.ts as a real process, which reads `config` from its kit.
 * `command` is what stands before the script. The process is killed when the test ends.
 */
export function launch(name: string, config = {}, { env = {}, command = [process.execPath] } = {}) {
  const child = spawn(command[0], [...command.slice(1), fixturePath(name)], {
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
    env: {
      ...process.env,
      KUBERNETES_SERVICE_HOST: undefined,
      NO_COLOR: '1',
      FIXTURE: JSON.stringify(config),
      ...env,
    },
  });
  afterTest(() => child.kill('SIGKILL'));

  const changes = new EventEmitter().setMaxListeners(0);
  const text = { stdout: '', stderr: '' };
  let ended = false;
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].setEncoding('utf8').on('data', (chunk) => {
      text[stream] += chunk;
      changes.emit('change');
    });
  }
  /** The exit code, or the name of the signal that killed the process. */
  const exit = once(child, 'close').then(([code, signal]) => {
    ended = true;
    changes.emit('change');
    return code ?? signal;
  });

  const fixture = {
    child,
    exit,
    get stderr() {
      return text.stderr;
    },
    get output() {
      return withoutTimingWarnings(text.stdout + text.stderr);
    },
    /** All that the fixture has passed to `say()`, in order. */
    get said() {
      return [...text.stdout.matchAll(/^> (.*)\n/gm)].map((match) => match[1]);
    },
    /** The shutdown report, with each error as its message. */
    get report() {
      const json = /^report (.*)$/m.exec(text.stdout)?.[1];
      if (!json) throw new Error(`${name} printed no report:\n${fixture.output}`);
      return JSON.parse(json);
    },
    step: (stepName: string) => fixture.report.steps.find((step) => step.name === stepName),

    /** Waits until the fixture has said this line, or one that matches. Fails if it exits first. */
    async waitFor(wanted: string | RegExp) {
      const matches = (line) => (typeof wanted === 'string' ? line === wanted : wanted.test(line));
      return until(wanted, () => fixture.said.find(matches));
    },
    /** Waits for text anywhere in stdout or stderr. */
    waitForOutput: (wanted: RegExp) => until(wanted, () => wanted.exec(fixture.output)?.[0]),
    /** Waits for `ready`, and gives the port that came with it. */
    ready: async () => Number((await fixture.waitFor(/^ready\b/)).split(' ')[1]),
    /** Lets the fixture past `gate(gateName)`, now and from now on. */
    open: (gateName: string) => void child.send(gateName, () => {}),
    /** Resolves once the fixture's event loop has turned 50 times, or it has exited: a shutdown that waits for nothing is over by then. */
    async settle() {
      child.send('settle', () => {});
      await Promise.race([once(child, 'message'), exit]);
    },
    /** Stops the fixture's event loop, until the result is called. */
    async block() {
      const blockUntil = join(scratchFolder(), 'go on');
      child.send({ blockUntil });
      await fixture.waitFor('blocked');
      return () => writeFileSync(blockUntil, '');
    },
    kill: (signal: NodeJS.Signals = 'SIGTERM') => void child.kill(signal),

    /** Sends SIGTERM, and resolves once the shutdown has come to rest in `phase`. */
    async terminateUntil(phase: string) {
      child.kill();
      await fixture.waitFor(`phase ${phase}`);
      await fixture.settle();
    },
    /** Asserts that SIGTERM closes the database under `name`, which has begun and is still held. */
    async expectLossOf(name: string) {
      child.kill();
      await fixture.waitFor('database closed');
      expect(fixture.said).toContain(`began ${name}`);
      expect(fixture.said).not.toContain(`wrote ${name}`);
    },
    /** Asserts the exit code, and shows the output if it is another. */
    async expectExit(code: number | string) {
      const actual = await exit;
      expect(actual === code ? code : `exit ${actual}\n${fixture.output}`).toBe(code);
    },
    /** Asserts that each of these lines was said once, and in this order. */
    expectOrder(...lines: string[]) {
      expect(fixture.said.filter((line) => lines.includes(line))).toEqual(lines);
    },
  };

  async function until(wanted, find) {
    while (find() === undefined) {
      if (ended) throw new Error(`${name} exited before "${wanted}":\n${fixture.output}`);
      await once(changes, 'change');
    }
    return find();
  }

  return fixture;
}
