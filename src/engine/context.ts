import type { Monitor } from '../support/events.js';
import type { Engine } from './engine.js';
import type { Ranks } from './ranks.js';

export interface Card {
  /** As nvidia-smi has it. */
  name: string;
  /** 0 if it is not known. */
  memoryBytes: number;
}

/** What a stage is given in the computing process. */
export interface Context extends Monitor {
  readonly engine: Engine;
  readonly ranks: Ranks;
  /** The GPU that this rank computes on. */
  readonly card?: Card;
}
