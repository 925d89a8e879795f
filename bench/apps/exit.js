import { setTimeout } from 'node:timers/promises';
import { startHttpApp } from './http-app.js';

const { shutdown } = await startHttpApp({
  withModule: process.argv[2] === 'ours',
  handler: () => 'ok',
});

async function lastWork() {
  await setTimeout(100);
  process.send(String(process.hrtime.bigint()));
}

process.on('SIGTERM', () =>
  shutdown ? shutdown.track('last', lastWork) : lastWork().then(() => process.exit()),
);
process.send('ready');
