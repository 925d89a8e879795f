import { startHttpApp } from './http-app.js';

const withModule = process.argv[2] === 'ours';
const { app, port } = await startHttpApp({ withModule, handler: () => 'ok' });
if (!withModule) app.enableShutdownHooks();
process.send(port);
