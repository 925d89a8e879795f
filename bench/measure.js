import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { extname } from 'node:path';
import { fileURLToPath } from 'node:url';

export const appPath = (name) =>
  fileURLToPath(new URL(`apps/${extname(name) ? name : `${name}.js`}`, import.meta.url));

/** Starts bench/apps/<name>.js. `next()` gives its next message. */
export const startApp = (...args) => startAppWith({ execArgv: ['--expose-gc'] }, ...args);

/** The same with these options for `fork()`. */
export function startAppWith(options, name, ...args) {
  const child = fork(appPath(name), args.map(String), options);
  const kill = () => child.kill('SIGKILL');
  process.on('exit', kill);
  const exited = once(child, 'exit').finally(() => process.off('exit', kill));
  const messages = on(child, 'message', { close: ['close'] });
  const next = async () => {
    const { value, done } = await messages.next();
    if (done) throw new Error(`${name} ${args.join(' ')} ended early.`);
    return value[0];
  };
  return {
    child,
    exited,
    next,
    ask: (question) => (child.send(question), next()),
    stop: () => (kill(), exited),
  };
}

/** The one message of an app that measures itself. */
export async function runApp(name, ...args) {
  const app = startApp(name, ...args);
  return app.next().finally(app.stop);
}

/** Measures each variant once a round, in an order that rotates. Gives the samples by variant. */
export async function interleave(rounds, variants, measure) {
  const samples = Object.fromEntries(variants.map((variant) => [variant, []]));
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < variants.length; turn++) {
      const variant = variants[(round + turn) % variants.length];
      samples[variant].push(await measure(variant));
    }
  }
  return samples;
}

const quantile = (values, q) =>
  values.toSorted((a, b) => a - b)[Math.round(q * (values.length - 1))];
export const mean = (values) => values.reduce((a, b) => a + b) / values.length;
export const median = (values) => quantile(values, 0.5);

/** The median, and the quartiles around it. */
export function spread(values, digits = 1) {
  const [low, middle, high] = [0.25, 0.5, 0.75].map((q) => quantile(values, q).toFixed(digits));
  return `${middle} (${low} to ${high})`;
}

export const pluck = (samples, key) => samples.map((sample) => sample[key]);
export const ratios = (ours, theirs) => ours.map((value, round) => value / theirs[round]);

export function judge(label, values, most, digits = 3) {
  console.log(
    `${label}: ${spread(values, digits)}; target at most ${most}: ${median(values) <= most ? 'met' : 'MISSED'}`,
  );
}
