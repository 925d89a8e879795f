// All that `check` and the drill run inside the application. They have Node load it first, so that a
// timer which a module sets as it loads is seen too.
//
// It is a bundle of its own, and the application may be one too. So it imports neither Nest nor any
// state of the library: what it needs of those, the application passes to the `Inspector`.
export { Inspector } from './inspector.js';
