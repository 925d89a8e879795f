// Vendure's shop API on PostgreSQL. As the variant `populate` it creates the tables and a catalogue, and exits.
const { createRequire } = require('node:module');
const timers = require('node:timers');

/** The factor by which each new timer is longer, for a benchmark that slows the process down. */
let stretch = 1;
const { setTimeout } = timers;
globalThis.setTimeout = timers.setTimeout = Object.defineProperties(
  (callback, ms, ...args) => setTimeout(callback, (ms ?? 0) * stretch, ...args),
  Object.getOwnPropertyDescriptors(setTimeout),
);

const [variant, folder, url] = process.argv.slice(2);
const load = createRequire(`${folder}/`);
const vendure = load('@vendure/core');

class ShutdownPlugin {}
const imports = variant === 'ours' ? [load('nestjs-predestroy').ShutdownModule.forRoot()] : [];
vendure.VendurePlugin({ imports, compatibility: '^3.0.0' })(ShutdownPlugin);

async function populate(app) {
  await app.get(vendure.Populator).populateInitialData({
    defaultLanguage: 'en',
    defaultZone: 'Europe',
    countries: [{ name: 'Austria', code: 'AT', zone: 'Europe' }],
    taxRates: [{ name: 'Standard Tax', percentage: 20 }],
    shippingMethods: [{ name: 'Standard', price: 500 }],
    paymentMethods: [],
    collections: [],
  });
  const context = await app.get(vendure.RequestContextService).create({ apiType: 'admin' });
  for (let number = 1; number <= 50; number++) {
    const names = { name: `Product ${number}`, slug: `product-${number}`, description: 'Good.' };
    const translations = [{ languageCode: 'en', ...names }];
    const product = await app.get(vendure.ProductService).create(context, { translations });
    const details = { sku: names.slug, price: 100 * number, trackInventory: 'FALSE' };
    await app
      .get(vendure.ProductVariantService)
      .create(context, [{ productId: product.id, translations, ...details }]);
  }
}

async function main() {
  const app = await vendure.bootstrap({
    apiOptions: { hostname: '127.0.0.1', port: 0 },
    authOptions: { superadminCredentials: { identifier: 'bench', password: 'only for this run' } },
    paymentOptions: { paymentMethodHandlers: [] },
    dbConnectionOptions: { type: 'postgres', url, synchronize: variant === 'populate' },
    logger: new vendure.DefaultLogger({ level: vendure.LogLevel.Error }),
    plugins: [ShutdownPlugin],
  });
  if (variant === 'populate') await populate(app);
  app.getHttpServer().keepAliveTimeout = 600_000;
  process.on('message', (question) => {
    stretch = question.stretchTimers ?? stretch;
    process.send(process.cpuUsage());
  });
  process.send(app.getHttpServer().address().port);
}
void main();
