import { startHttpApp } from './http-app.js';

const [variant, platform] = process.argv.slice(2);
const { port } = await startHttpApp({
  withModule: variant === 'ours',
  platform,
  handler: async () => ({ ok: true }),
});
process.on('message', () => process.send(process.cpuUsage()));
process.send(port);
