import { once } from 'node:events';
import { connect } from 'node:net';
import { interleave, judge, mean, median, ratios, spread, startApp } from './measure.js';

const [PAIRS, ROUNDS, CONNECTIONS, EACH] = [13, 8, 20, 150];
const CASES = [
  ['express', 'trivial', 1.02],
  ['fastify', 'trivial', 1.02],
  ['express', 'nested', 1.03],
  ['fastify', 'nested', 1.08],
];
const REQUEST = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n';

/** Each response is one small write, so one `data` event is one response. */
function sendBatch(socket) {
  return new Promise((resolve) => {
    let left = EACH;
    socket
      .removeAllListeners('data')
      .on('data', () => (--left > 0 ? socket.write(REQUEST) : resolve()));
    socket.write(REQUEST);
  });
}

async function startServer(...args) {
  const app = startApp('requests', ...args);
  const port = await app.next();
  const sockets = Array.from({ length: CONNECTIONS }, () =>
    connect(port, '127.0.0.1').on('error', () => {}),
  );
  await Promise.all(sockets.map((socket) => once(socket, 'connect')));
  const cpu = () => app.ask('cpu').then(({ user, system }) => user + system);
  async function microsPerRequest() {
    const before = await cpu();
    await Promise.all(sockets.map(sendBatch));
    return ((await cpu()) - before) / (CONNECTIONS * EACH);
  }
  for (let warmUp = 0; warmUp < 6; warmUp++) await microsPerRequest();
  return { microsPerRequest, stop: app.stop };
}

export default async function () {
  for (const [platform, handler, most] of CASES) {
    // Two processes of the same code differ by what their JIT decides, so each pair is one sample.
    const [ours, bare] = [[], []];
    for (let pair = 0; pair < PAIRS; pair++) {
      const order = pair % 2 ? ['ours', 'bare'] : ['bare', 'ours'];
      const servers = {};
      for (const variant of order) servers[variant] = await startServer(variant, platform, handler);
      const samples = await interleave(ROUNDS, order, (variant) =>
        servers[variant].microsPerRequest(),
      );
      ours.push(mean(samples.ours));
      bare.push(mean(samples.bare));
      await Promise.all(order.map((variant) => servers[variant].stop()));
    }
    console.log(
      `${platform}, ${handler}: bare ${spread(bare)} µs of CPU a request, ours ${median(ours).toFixed(1)}`,
    );
    judge(`${platform}, ${handler}, ours / bare`, ratios(ours, bare), most);
  }
}
