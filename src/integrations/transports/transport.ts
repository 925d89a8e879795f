import type { Phase } from '../../engine/phase.js';
import type { Activity } from '../../work/activity.js';
import type { Counter } from '../count.js';

export interface TransportWork {
  /** Counts anything else that the transport must finish. */
  readonly source: Counter;
  /** The requests whose replies are due. */
  readonly requests: Activity;
}

/** How one of Nest's transport servers stops receiving while it can still reply. */
export interface Transport<Server> {
  readonly name: string;
  readonly phase: Phase.Announce | Phase.Intake;
  /** Called before the server listens. */
  prepare(server: Server, work: TransportWork): TransportDrain;
}

export interface TransportDrain {
  /** Once the server listens: an object that `stop` relies on, and the methods that it must have. */
  reliesOn(): [target: unknown, ...methods: string[]];
  stop(): unknown;
  finish?(): unknown;
}
