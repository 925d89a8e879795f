// The entry point of the code that `check` and the drill run inside the application. They have Node load it
// before the application (`--require`), so that it also sees a timer which a module sets as it loads.
// src/module/load-inspector.ts then creates an `Inspector` for each application.
//
// This folder is built into a bundle of its own, and the application may be bundled too. So it imports
// neither Nest nor any state of the library, of which it would get a second copy. The application passes what
// is needed to the `Inspector`, as `Inspected`.
export { Inspector } from './inspector.js';
