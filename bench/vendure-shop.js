// Installs Vendure, fills its database, and shops in it, for the two benchmarks of a real application.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { copyPackageInto } from '../scripts/copy-package.js';
import { startPostgres } from '../scripts/servers.js';
import { runApp } from './measure.js';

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

export const REQUESTS_PER_VISIT = visit(1).length;

/** Calls `measure` with the arguments that follow the variant of apps/vendure.cjs. */
export async function withShop(measure) {
  process.env.VENDURE_DISABLE_TELEMETRY = 'true';
  install();
  const postgres = await startPostgres();
  await runApp('vendure.cjs', 'populate', FOLDER, postgres.url);
  return measure([FOLDER, postgres.url]).finally(postgres.stop);
}

/** The visit of one of five customers, who are numbered from 0. */
export async function shop(port, customer) {
  for (const query of visit(customer + 1)) {
    const answer = await fetch(`http://127.0.0.1:${port}/shop-api`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ query }),
    });
    const text = await answer.text();
    if (!/WithTax":\d/.test(text) || text.includes('"errors"')) throw new Error(text);
  }
}
