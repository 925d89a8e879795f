import { startHttpApp } from './http-app.js';

const { port, shutdown } = await startHttpApp({ withModule: true, handler: () => 'ok' });
const heap = () => (globalThis.gc(), process.memoryUsage().heapUsed);
let heapBefore, cpuBefore, bytes;

shutdown.events$.subscribe((event) => {
  if (event.type === 'begin') cpuBefore = process.cpuUsage();
  if (event.type !== 'end') return;
  const { user, system } = process.cpuUsage(cpuBefore);
  process.send({ ms: event.report.durationMs, cpuMs: (user + system) / 1000, bytes });
});
process.on('message', (question) => {
  if (question === 'before') heapBefore = heap();
  else bytes = heap() - heapBefore;
  process.send('measured');
});
process.send(port);
