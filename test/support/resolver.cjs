const { join } = require('node:path');

const nest11 = join(__dirname, '..', 'nest11');

/** Finds TypeScript behind `.js` imports, and Nest 11 in place of Nest 12 under NEST=11. */
module.exports = (request, options) => {
  const resolve = (path, basedir = options.basedir) =>
    options.defaultResolver(path, { ...options, basedir });
  // @fastify/middie requires an ES module, which Jest cannot do before Node 24. Express's is CommonJS.
  if (request === 'path-to-regexp' && options.basedir.includes('middie')) {
    return resolve(request, __dirname);
  }
  if (options.basedir.includes('node_modules')) return resolve(request);
  if (
    process.env.NEST === '11' &&
    /^(@nestjs\/|rxjs|reflect-metadata|bullmq|ioredis)/.test(request)
  ) {
    return resolve(request, process.env.PACKAGES ?? nest11);
  }
  return resolve(request.startsWith('.') ? request.replace(/\.js$/, '') : request);
};
