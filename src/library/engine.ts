// The small part of the engine that is public. The rest is free to change.
import type { EngineOptions } from '../engine/choose.js';
import type { Engine as WholeEngine } from '../engine/engine.js';
import { openEngine as open } from '../engine/open.js';
import { type Control, monitorOf } from '../pipeline/process/compute.js';

export type Engine = Pick<WholeEngine, 'info' | 'scope' | 'read' | 'differentiate' | 'weightedSum'>;

/** Loads an engine into this process. For libtorch, start the script with `hubert-pretrain exec node SCRIPT`. */
export function openEngine(options: EngineOptions = {}, control: Control = {}): Promise<Engine> {
  return open(options, monitorOf(control));
}

export function whole(engine: Engine): WholeEngine {
  return engine as WholeEngine;
}
