import { AppModule } from './app.module.js';
import { config } from './config.js';
import { createApp } from './create-app.js';

// Nothing here is about shutdown.
const app = await createApp(AppModule);
await app.listen(config.port, config.host);
