export { assertClean, assertOrder } from './assertions.js';
export { rehearseShutdown, type ShutdownRehearsal } from './rehearsal.js';
