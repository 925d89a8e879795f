import { spawnSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import { signalPathOf, sleepOf } from './commands.js';

test.each([
  [[], 'unknown'],
  [['node', 'dist/main.js'], 'arrives'],
  [['dumb-init', '/app/dist/main.js'], 'arrives'],
  [['/app/entrypoint.sh'], 'unknown'],
  [['./start', 'node', 'dist/main.js'], 'unknown'],
  [['sh', 'entrypoint.sh'], 'unknown'],
  [['tini', '--', 'bash', '-e', 'entrypoint.sh'], 'unknown'],
  [['sh', '-c', 'exec ./entrypoint.sh'], 'unknown'],
  [['npm', 'start'], 'depends-on-image'],
  [['/sbin/tini', '--', '/usr/bin/yarn', 'start:prod'], 'swallowed'],
  [['sh', '-c', 'yarn start'], 'swallowed'],
  [['sh', '-c', 'yarn migrate && exec node main.js'], 'arrives'],
  [['bash', '-c', 'node dist/main.js'], 'arrives'],
  [['bash', '-c', 'npm start'], 'depends-on-image'],
  [['sh', '-c', 'node dist/main.js'], 'depends-on-image'],
  [['sh', '-c', 'node migrate.js && node main.js'], 'depends-on-image'],
  [['sh', '-c', 'exec 2>&1; node main.js'], 'depends-on-image'],
  [['sh', '-c', 'npm run migrate && exec npm start'], 'depends-on-image'],
  [['/bin/bash', '-ec', 'node migrate.js\nPORT=80 exec node main.js\n'], 'arrives'],
  [['sh', '-c', 'if [ -f a ]; then exec node a.js; else exec node b.js; fi'], 'arrives'],
  [['sh', '-c', 'exec node dist/main.js | pino-pretty'], 'swallowed'],
  [['sh', '-c', 'exec node main.js 2>&1 |\n  tee log; echo done'], 'swallowed'],
  [['bash', '-c', 'node main.js|pino-pretty'], 'swallowed'],
  [['bash', '-c', 'exec node main.js > >(tee log | pino-pretty)'], 'arrives'],
  [
    ['sh', '-c', 'env | sort; exec node main.js --only "a|b" $(cat x | wc -l) || exit 1 # | cat'],
    'arrives',
  ],
  [['sh', '-c', 'trap "kill $!" TERM; node main.js & wait'], 'unknown'],
  [['bash', '-c', 'trap cleanup EXIT; node main.js'], 'unknown'],
  [['bash', '-c', 'node main.js; echo done'], 'unknown'],
  [['sh', '-c', 'exec node main.js &'], 'unknown'],
  [['sh', '-c', 'exec bash -c "node main.js | cat"'], 'unknown'],
])('in %j the signal %s', (command, outcome) => {
  expect(signalPathOf(command).outcome).toBe(outcome);
});

test.each([
  'NODE',
  'A=1 NODE # starts it',
  'cd / && NODE',
  'set -e; NODE',
  'set -e\ntrue && NODE\n',
  'true && true; NODE',
  'set -e; true && NODE',
  'NODE 2>&1',
  'NODE | cat',
  'exec NODE | cat',
  'exec NODE 2>&1',
  'true & NODE',
])('the real bash and sh agree with what is said of %j', (template) => {
  const script = template.replace('NODE', `${process.execPath} -p process.pid`);
  for (const shell of ['bash', 'sh']) {
    const { pid, stdout } = spawnSync(shell, ['-c', script], { encoding: 'utf8' });
    const wrong = Number(stdout) === pid ? 'swallowed' : 'arrives';
    expect([shell, signalPathOf([shell, '-c', script]).outcome]).not.toEqual([shell, wrong]);
  }
});

test.each([
  [['/bin/sleep', '5'], 5, true],
  [['sh', '-c', 'sleep 1.5m && /usr/bin/sleep 2 # for the balancer'], 92, true],
  [['sh', '-c', 'curl localhost/drain >/dev/null 2>&1; sleep 20'], 20, false],
  [['sh', '-c', 'echo "sleep 40"'], 0, false],
  [['sh', '-c', 'sleep $DELAY'], 0, false],
  [['sleep', '$(DELAY)'], 0, false],
  [['sh', '-c', 'for i in $(seq 20); do sleep 1; done'], 0, false],
  [['sh', '-c', 'if [ -f a ]; then\n sleep 40\nfi'], 0, false],
  [['sh', '-c', '[ -f a ] && sleep 40'], 0, false],
  [['sh', '-c', 'sleep 40 &'], 0, false],
  [['/app/pre-stop.sh'], 0, false],
])('the hook %j sleeps for %d s, and that is all: %s', (command, seconds, isAll) => {
  expect(sleepOf(command)).toEqual({ seconds, isAll });
});
