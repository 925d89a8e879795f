import type { Engine } from '../core/engine.js';
import type { StopContext } from '../core/source.js';
import type { Clock } from '../util/clock.js';
import type { Ledger } from './ledger.js';
import type { DependencyIndex, ProviderGraph } from './dependency-index.js';

/** What the parts that follow the work of one shutdown share. */
export interface CallsHost {
  readonly clock: Clock;
  readonly graph: ProviderGraph;
  readonly trigger: StopContext;
  readonly engine: Engine;
  readonly dependencies: DependencyIndex;
  readonly ledger: Ledger;
}
