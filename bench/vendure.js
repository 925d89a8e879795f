// The CPU time of a request to a real application. A second bare server is the control: it shows how far
// two processes of the same code differ.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { copyPackageInto } from '../scripts/copy-package.js';
import { startPostgres } from '../scripts/servers.js';
import { interleave, judge, mean, median, ratios, runApp, spread, startApp } from './measure.js';

const [SETS, WARM_UP_ROUNDS, ROUNDS, CLIENTS] = [9, 30, 30, 5];
const VARIANTS = ['ours', 'bare', 'control'];
const FOLDER = fileURLToPath(new URL('.versions/vendure', import.meta.url));

const PRODUCT = 'name slug featuredAsset { preview } variants { name priceWithTax stockLevel }';
const ORDER = '... on Order { totalWithTax lines { quantity productVariant { name } } }';

/** One visit to the shop: a list, two products, and a new basket. */
const visit = (number) => [
  `{ products(options: { take: 10, skip: ${number} }) { totalItems items { ${PRODUCT} } } }`,
  `{ product(slug: "product-${number}") { ${PRODUCT} } }`,
  `{ product(slug: "product-${number + 10}") { ${PRODUCT} } }`,
  `mutation { addItemToOrder(productVariantId: ${number}, quantity: 1) { ${ORDER} } }`,
];

/** Installs Vendure, with this build of the library beside it, so that both load the same Nest. */
function install() {
  const dependencies = { '@vendure/core': '3.8.2', pg: '8.23.1' };
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(join(FOLDER, 'package.json'), JSON.stringify({ private: true, dependencies }));
  execFileSync('npm', ['install', '--prefix', FOLDER, '--no-audit', '--loglevel=error']);
  copyPackageInto(FOLDER);
}

async function startServer(variant, databaseUrl) {
  const app = startApp('vendure.cjs', variant, FOLDER, databaseUrl);
  const url = `http://127.0.0.1:${await app.next()}/shop-api`;
  const cpu = () => app.ask('cpu').then(({ user, system }) => (user + system) / 1000);
  async function shop(_, client) {
    for (const query of visit(client + 1)) {
      const headers = { 'content-type': 'application/json' };
      const answer = await fetch(url, { method: 'POST', headers, body: JSON.stringify({ query }) });
      const text = await answer.text();
      if (!/WithTax":\d/.test(text) || text.includes('"errors"')) throw new Error(text);
    }
  }
  async function msPerRequest() {
    const before = await cpu();
    await Promise.all(Array.from({ length: CLIENTS }, shop));
    return ((await cpu()) - before) / (CLIENTS * visit(1).length);
  }
  return { ...app, msPerRequest };
}

export default async function () {
  process.env.VENDURE_DISABLE_TELEMETRY = 'true';
  install();
  const postgres = await startPostgres();
  await runApp('vendure.cjs', 'populate', FOLDER, postgres.url);
  const times = { ours: [], bare: [], control: [] };
  for (let set = 0; set < SETS; set++) {
    const order = VARIANTS.map((_, index) => VARIANTS[(set + index) % VARIANTS.length]);
    const started = order.map(async (name) => [name, await startServer(name, postgres.url)]);
    const servers = Object.fromEntries(await Promise.all(started));
    const measure = (variant) => servers[variant].msPerRequest();
    await interleave(WARM_UP_ROUNDS, order, measure);
    const samples = await interleave(ROUNDS, order, measure);
    for (const variant of order) times[variant].push(mean(samples[variant]));
    await Promise.all(order.map((variant) => servers[variant].stop()));
  }
  await postgres.stop();
  const { ours, bare, control } = times;
  console.log(`bare ${spread(bare, 2)} ms of CPU a request, ours ${median(ours).toFixed(2)}`);
  console.log(`control / bare: ${spread(ratios(control, bare), 3)}`);
  judge('ours / bare', ratios(ours, bare), 1.02);
}
