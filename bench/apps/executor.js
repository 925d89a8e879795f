const concurrency = 10;
const QUEUES = {
  async 'nestjs-predestroy'() {
    const executor = new (await import('nestjs-predestroy')).TaskExecutor({
      concurrency,
      queueCapacity: Infinity,
    });
    return (task) => executor.submit(task);
  },
  async fastq() {
    const queue = (await import('fastq')).default.promise((task) => task(), concurrency);
    return (task) => queue.push(task);
  },
  'p-limit': async () => (await import('p-limit')).default(concurrency),
  async 'p-queue'() {
    const queue = new (await import('p-queue')).default({ concurrency });
    return (task) => queue.add(task);
  },
};

const [variant, size, quantity] = process.argv.slice(2);
const count = Number(size);
const submit = await QUEUES[variant]();
const task = async () => {};
const results = Array.from({ length: count });
const heap = () => (globalThis.gc(), process.memoryUsage().heapUsed);

const [heapBefore, startedAt] = [heap(), performance.now()];
for (let index = 0; index < count; index++) results[index] = submit(task);
const bytes = quantity === 'bytes' && (heap() - heapBefore) / count;
for (const result of results) await result;
process.send(bytes || performance.now() - startedAt);
