// The CPU time of a request to a real application. A second bare server is the control: it shows how far
// two processes of the same code differ.
import { interleave, judge, mean, median, ratios, spread, startApp } from './measure.js';
import { REQUESTS_PER_VISIT, shop, withShop } from './vendure-shop.js';

const [SETS, WARM_UP_ROUNDS, ROUNDS, CLIENTS] = [9, 30, 30, 5];
const VARIANTS = ['ours', 'bare', 'control'];

async function startServer(variant, args) {
  const app = startApp('vendure.cjs', variant, ...args);
  const port = await app.next();
  const cpu = () => app.ask('cpu').then(({ user, system }) => (user + system) / 1000);
  async function msPerRequest() {
    const before = await cpu();
    await Promise.all(Array.from({ length: CLIENTS }, (_, customer) => shop(port, customer)));
    return ((await cpu()) - before) / (CLIENTS * REQUESTS_PER_VISIT);
  }
  return { ...app, msPerRequest };
}

async function compare(args) {
  const times = { ours: [], bare: [], control: [] };
  for (let set = 0; set < SETS; set++) {
    const order = VARIANTS.map((_, index) => VARIANTS[(set + index) % VARIANTS.length]);
    const started = order.map(async (name) => [name, await startServer(name, args)]);
    const servers = Object.fromEntries(await Promise.all(started));
    const measure = (variant) => servers[variant].msPerRequest();
    await interleave(WARM_UP_ROUNDS, order, measure);
    const samples = await interleave(ROUNDS, order, measure);
    for (const variant of order) times[variant].push(mean(samples[variant]));
    await Promise.all(order.map((variant) => servers[variant].stop()));
  }
  const { ours, bare, control } = times;
  console.log(`bare ${spread(bare, 2)} ms of CPU a request, ours ${median(ours).toFixed(2)}`);
  console.log(`control / bare: ${spread(ratios(control, bare), 3)}`);
  judge('ours / bare', ratios(ours, bare), 1.02);
}

export default () => withShop(compare);
