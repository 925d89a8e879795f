import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { afterTest } from './cleanup.js';
import { deferred } from './deferred.js';

/** A stand-in for a mail server, which greets nobody until `release()`. */
export async function startSmtp() {
  const released = deferred();
  const smtp = { mails: 0, port: 0, release: () => released.resolve() };
  const server = createServer(async (socket) => {
    afterTest(() => socket.destroy());
    socket.on('error', () => {});
    await released.promise;
    socket.write('220 localhost\r\n');
    let isInData = false;
    createInterface({ input: socket, crlfDelay: Infinity })
      .on('error', () => {})
      .on('line', (line) => {
        if (isInData && line !== '.') return;
        if (isInData) smtp.mails++;
        isInData = line === 'DATA';
        socket.write(isInData ? '354 Go on\r\n' : '250 OK\r\n');
      });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  smtp.port = server.address().port;
  return smtp;
}
