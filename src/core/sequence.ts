import { Phase } from './phase.js';
import { END_OF_PHASE, Stage, type Place } from './step.js';

/** At the same time as the phase's hooks of priority 0, so that a hook can end what the step waits for. */
const concurrentWithHooks = (phase: Phase): Place => ({
  phase,
  priority: 0,
  stage: Stage.ConcurrentWithHooks,
});

/** Among the hooks of priority 0, in the order in which the providers inject each other. */
export const amongHooks = (phase: Phase): Place => ({ phase, priority: 0 });

/** After the hooks of priority 0 or more, and before the hooks with a negative priority. */
const afterHooks = (phase: Phase): Place => ({ phase, priority: 0, stage: Stage.End });

/** After all hooks of the phase. Steps with a higher `turn` go later. */
const atEnd = (phase: Phase, turn = 0): Place => ({
  phase,
  priority: END_OF_PHASE,
  stage: Stage.End + turn,
});

/**
 * The place of every built-in step, in the order in which a shutdown runs them. Users' hooks and workers run
 * in the phase that they name. As a phase begins, the sources that belong to that phase are told to stop.
 */
export const SEQUENCE = {
  /** Only if the trigger came during the start-up: waits for what is initialising. */
  startUp: amongHooks(Phase.Announce),

  // Announce. Readiness is down. Queues and topics stop fetching.
  /** Keeps serving while other code's signal listener is working, until that listener calls `app.close()`. */
  signalListeners: atEnd(Phase.Announce),
  /** Keeps serving until the load balancers have stopped sending. The delay counts from the start of the phase. */
  readinessDelay: atEnd(Phase.Announce, 1),

  // Intake. Listeners close.
  /**
   * The sources whose work comes from outside the process. Requests, messages and jobs finish.
   * Each source's `finish` runs once that source's work has ended. The hooks that `stopFirst`
   * names, which have been running since the trigger, are awaited too.
   */
  incomingWork: concurrentWithHooks(Phase.Intake),
  /** Schedules stop, now that no request can give them more to do, and their running ticks finish. */
  schedules: atEnd(Phase.Intake),
  /** Closes the WebSockets that no gateway or hook has closed. */
  upgradedConnections: atEnd(Phase.Intake),

  // Drain. Workers stop.
  /**
   * The sources whose work starts inside the process. Executors, tracked work, event handlers and running
   * calls go on until all are idle together.
   */
  backgroundWork: afterHooks(Phase.Drain),
  /** Event streams end, now that no work is left whose reply may go out on one. */
  eventStreams: atEnd(Phase.Drain),

  // Flush.
  /**
   * Queries and commands get their answers, whoever has sent them. This comes before the buffers are written,
   * since an answer may add to one.
   */
  connections: { phase: Phase.Flush, priority: Infinity },
  /**
   * Waits for the work that has begun since Drain. The other `workOf…` steps repeat this
   * wait after later hooks.
   */
  workOfFlush: atEnd(Phase.Flush),
  /** socket.io's adapters unsubscribe, while their Redis clients are still open. */
  socketAdapters: atEnd(Phase.Flush),
  /** What the Flush hooks have sent gets its answer. */
  connectionsOfFlush: atEnd(Phase.Flush, 1),

  // Close.
  // From here on, each hook first waits for the work that needs what it closes.
  /**
   * This is also the place of `@PreDestroy` hooks by default, of a `CallGate`, of a `Swappable`, and of the
   * wait for a `ClientProxy`'s replies.
   */
  onModuleDestroy: amongHooks(Phase.Close),
  workOfClose: atEnd(Phase.Close),
  beforeApplicationShutdown: atEnd(Phase.Close, 1),
  /** The requests that have outlasted their time, and that no hook has answered, are cut. */
  overdueRequests: atEnd(Phase.Close, 2),
  /** Nest disposes of its servers and of `@Client()` proxies. */
  nestServers: atEnd(Phase.Close, 3),
  workOfNestHooks: atEnd(Phase.Close, 4),
  onApplicationShutdown: atEnd(Phase.Close, 5),
  /** HTTP servers that Nest does not know emit their `close` event. */
  otherServers: atEnd(Phase.Close, 5),

  // Final.
  workOfFinal: atEnd(Phase.Final),
  /**
   * The last calls end, and loops, connections and file operations get a moment. Then the summary is logged,
   * and the process exits.
   */
  lastCalls: atEnd(Phase.Final, 1),
} as const satisfies Record<string, Place>;
