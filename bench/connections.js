import { once } from 'node:events';
import { connect } from 'node:net';
import { interleave, judge, pluck, ratios, spread, startApp } from './measure.js';

const AT_ONCE = 100;

async function openIdleConnection(port) {
  const socket = connect(port, '127.0.0.1');
  socket.write('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n');
  await once(socket, 'data');
  socket.on('error', () => {}).resume();
}

export default async function () {
  const samples = await interleave(5, [1000, 10_000], async (count) => {
    const app = startApp('connections');
    const port = await app.next();
    await app.ask('before');
    for (let open = 0; open < count; open += AT_ONCE) {
      await Promise.all(Array.from({ length: AT_ONCE }, () => openIdleConnection(port)));
    }
    await app.ask('after');
    app.child.kill();
    return app.next().finally(() => app.exited);
  });
  for (const [count, runs] of Object.entries(samples)) {
    const megabytes = pluck(runs, 'bytes').map((bytes) => bytes / 1e6);
    console.log(
      `${count}: ${spread(pluck(runs, 'ms'), 0)} ms, ${spread(pluck(runs, 'cpuMs'), 0)} ms of CPU, ${spread(megabytes)} MB of heap`,
    );
  }
  // The time includes the fixed idle grace, which the CPU time does not.
  for (const key of ['ms', 'cpuMs', 'bytes']) {
    judge(
      `${key}, 10000 / 1000`,
      ratios(pluck(samples[10_000], key), pluck(samples[1000], key)),
      10,
      1,
    );
  }
}
