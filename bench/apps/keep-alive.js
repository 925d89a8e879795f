import { setTimeout } from 'node:timers/promises';
import gracefulShutdown from 'http-graceful-shutdown';
import { createHttpTerminator } from 'http-terminator';
import { startHttpApp } from './http-app.js';

const [variant] = process.argv.slice(2);
const { server, port } = await startHttpApp({
  withModule: variant === 'nestjs-predestroy',
  handler: () => setTimeout(2, 'ok'),
});

if (variant === 'server.close()') process.on('SIGTERM', () => server.close(() => process.exit()));
if (variant === 'http-graceful-shutdown') gracefulShutdown(server);
if (variant === 'http-terminator') {
  const terminator = createHttpTerminator({ server });
  process.on('SIGTERM', () => terminator.terminate().then(() => process.exit()));
}
process.send(port);
