// Throw-away servers on free loopback ports, for the tests, the demo and the benchmarks.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { freePort } from './free-port.js';

const HOST = '127.0.0.1';
const POSTGRES_HOME = '/usr/lib/postgresql';

/** The path of a program, from `first` or else from PATH. */
export function findProgram(name, first = []) {
  const folders = [...first, ...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  return folders.map((folder) => join(folder, name)).find((path) => fs.existsSync(path));
}

function requireProgram(name, debianPackage, first) {
  const path = findProgram(name, first);
  if (!path)
    throw new Error(`${name} is not installed. Run: sudo apt-get install ${debianPackage}`);
  return path;
}

const scratch = () => fs.mkdtempSync(join(tmpdir(), 'predestroy-'));

/** Starts a program in a process group of its own, and waits until it prints `ready`. */
async function run(path, args, { ready, cwd = scratch(), stopSignal = 'SIGKILL', ...options }) {
  const child = spawn(path, args, {
    cwd,
    detached: true,
    stdio: ['ignore', 'pipe', 'pipe'],
    ...options,
  });
  const exited = once(child, 'exit');
  const signal = (name) =>
    child.exitCode === null && child.signalCode === null && process.kill(-child.pid, name);
  const kill = () => signal(stopSignal);
  process.on('exit', kill);

  let output = '';
  const match = await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        output = (output + chunk).slice(-20_000);
        if (ready.test(output)) resolve(ready.exec(output));
      });
    }
    exited.then(() => reject(new Error(`${path} ended before it was ready:\n${output}`)), reject);
  });
  return {
    match,
    freeze: () => signal('SIGSTOP'),
    thaw: () => signal('SIGCONT'),
    async stop() {
      kill();
      process.off('exit', kill);
      await exited;
      fs.rmSync(cwd, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

export async function startRedis() {
  const path = requireProgram('redis-server', 'redis-server');
  const port = await freePort();
  const server = await run(path, ['--bind', HOST, '--port', port, '--save', ''], {
    ready: /Ready to accept/,
  });
  return { ...server, port, url: `redis://${HOST}:${port}` };
}

export async function startPostgres() {
  const versions = fs.existsSync(POSTGRES_HOME) ? fs.readdirSync(POSTGRES_HOME) : [];
  const initdb = requireProgram(
    'initdb',
    'postgresql',
    versions.map((version) => join(POSTGRES_HOME, version, 'bin')),
  );
  const cwd = scratch();
  // PostgreSQL refuses to run as root.
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody']));
  const user = process.getuid() === 0 ? { uid: id('-u'), gid: id('-g') } : {};
  if (user.uid) fs.chownSync(cwd, user.uid, user.gid);
  execFileSync(
    initdb,
    ['-D', 'data', '-U', 'postgres', '-A', 'trust', '--no-sync', '--no-locale'],
    { cwd, stdio: 'pipe', ...user },
  );

  const port = await freePort();
  const args = ['-D', 'data', '-h', HOST, '-p', port, '-k', '', '-F'];
  const options = { cwd, ready: /ready to accept connections/, stopSignal: 'SIGQUIT', ...user };
  const server = await run(join(dirname(initdb), 'postgres'), args, options);
  return { ...server, port, url: `postgres://postgres@${HOST}:${port}/postgres` };
}

export async function startNats() {
  const path = requireProgram('nats-server', 'nats-server');
  const port = await freePort();
  const server = await run(path, ['-a', HOST, '-p', port, '-js', '-sd', '.'], {
    ready: /Server is ready/,
  });
  return { ...server, port, url: `nats://${HOST}:${port}` };
}

export async function startMosquitto() {
  const path = requireProgram('mosquitto', 'mosquitto');
  const port = await freePort();
  const cwd = scratch();
  fs.writeFileSync(join(cwd, 'conf'), `listener ${port} ${HOST}\nallow_anonymous true\n`);
  const server = await run(path, ['-c', 'conf'], { cwd, ready: /version \S+ running/ });
  return { ...server, port, url: `mqtt://${HOST}:${port}` };
}

export async function startRabbitMq() {
  // Debian's wrapper on PATH would switch user, and use the system's folders.
  const path = requireProgram('rabbitmq-server', 'rabbitmq-server', ['/usr/lib/rabbitmq/bin']);
  const [port, distPort, epmdPort] = [await freePort(), await freePort(), await freePort()];
  const cwd = scratch();
  const env = {
    PATH: process.env.PATH,
    HOME: cwd,
    ERL_EPMD_PORT: epmdPort,
    RABBITMQ_NODENAME: 'predestroy@localhost',
    RABBITMQ_NODE_IP_ADDRESS: HOST,
    RABBITMQ_NODE_PORT: port,
    RABBITMQ_DIST_PORT: distPort,
    RABBITMQ_MNESIA_BASE: join(cwd, 'data'),
    RABBITMQ_LOG_BASE: join(cwd, 'log'),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(cwd, 'plugins'),
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '-kernel inet_dist_use_interface {127,0,0,1}',
  };
  // Erlang would otherwise start a port mapper that outlives it.
  const epmd = await run(
    requireProgram('epmd', 'rabbitmq-server'),
    ['-d', '-address', HOST, '-port', epmdPort],
    { ready: /epmd running/ },
  );
  const server = await run(path, [], { cwd, env, ready: /completed with \d+ plugins/ });
  return {
    ...server,
    port,
    url: `amqp://${HOST}:${port}`,
    stop: () => server.stop().then(epmd.stop),
  };
}

/** librdkafka's mock cluster, which speaks Kafka's protocol. It ignores the broker that `-b` names. */
export async function startKafka() {
  const args = ['-b', `${HOST}:1`, '-X', 'test.mock.num.brokers=1', '-C', '-t', 'keepalive'];
  const server = await run(requireProgram('kcat', 'kcat'), args, {
    ready: /replaced with (127\.0\.0\.1:\d+)\s/,
  });
  return { ...server, url: server.match[1] };
}

/** `configure` gives the configuration for the port that it is to listen on. */
export async function startHaproxy(configure) {
  const path = requireProgram('haproxy', 'haproxy');
  const port = await freePort();
  const cwd = scratch();
  fs.writeFileSync(join(cwd, 'haproxy.cfg'), configure(port));
  const server = await run(path, ['-W', '-f', 'haproxy.cfg'], { cwd, ready: /Loading success/ });
  return { ...server, url: `http://${HOST}:${port}` };
}
