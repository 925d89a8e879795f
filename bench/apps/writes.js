import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { startHttpApp } from './http-app.js';

const [variant, side, size] = process.argv.slice(2);
const count = Number(size);
const POOL = 100;
await startHttpApp({ withModule: variant === 'ours' });

const server = createServer().listen(0, '127.0.0.1');
await once(server, 'listening');
const sockets = [];
while (sockets.length < POOL) {
  const client = connect(server.address().port, '127.0.0.1');
  const [[accepted]] = await Promise.all([once(server, 'connection'), once(client, 'connect')]);
  const socket = side === 'client' ? client : accepted;
  // The system call takes microseconds, and varies by more than all that is to be measured.
  socket._handle.writeBuffer = () => 0;
  sockets.push(socket);
}

const data = Buffer.from('query');
async function writeAll() {
  for (let written = 0; written < count; written += POOL) {
    for (const socket of sockets) socket.write(data);
    await setImmediate();
  }
}

await writeAll();
const startedAt = performance.now();
await writeAll();
process.send(((performance.now() - startedAt) * 1e6) / count);
