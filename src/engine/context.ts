import type { Monitor } from '../support/events.js';
import type { Engine } from './engine.js';
import type { Ranks } from './ranks.js';

/** What a stage is given in the computing process. */
export interface Context extends Monitor {
  readonly engine: Engine;
  readonly ranks: Ranks;
}
