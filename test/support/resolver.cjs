const { join } = require('node:path');

const { NEST = '12', PACKAGES } = process.env;

/** Finds TypeScript behind `.js` imports, and the Nest that NEST names in place of Nest 12. */
module.exports = (request, options) => {
  const resolve = (path, basedir = options.basedir) =>
    options.defaultResolver(path, { ...options, basedir });
  // @fastify/middie requires an ES module, which Jest cannot do before Node 24. Express's is CommonJS.
  if (request === 'path-to-regexp' && options.basedir.includes('middie')) {
    return resolve(request, __dirname);
  }
  if (options.basedir.includes('node_modules')) return resolve(request);
  if (NEST !== '12' && /^(@nestjs\/|rxjs|reflect-metadata|bullmq|ioredis)/.test(request)) {
    return resolve(request, PACKAGES ?? join(__dirname, '..', `nest${NEST}`));
  }
  return resolve(request.startsWith('.') ? request.replace(/\.js$/, '') : request);
};
