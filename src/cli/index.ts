// The parts of the drill that the demo and the benchmarks are built on. The package does not export them.
export { drill, untilReady } from './drill.js';
export { parseDrillOptions } from './drill-options.js';
export { Load } from './load.js';
export { renderResult } from './render.js';
export { keepAliveAgent, send } from './requests.js';
export { ServiceProcess } from './service-process.js';
