// The same service with Nest's own shutdown in place of ShutdownModule, for comparison.
import { config } from './config.js';
import { createApp } from './create-app.js';
import { stockModule } from './stock.module.js';

const app = await createApp(stockModule());
app.enableShutdownHooks();
await app.listen(config.port, config.host);
