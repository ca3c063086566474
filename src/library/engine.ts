// The small part of the engine that is public. The rest is free to change.

import type { EngineOptions } from '../engine/choose.js';
import type { Engine as WholeEngine } from '../engine/engine.js';
import { openEngine as open } from '../engine/open.js';
import { type Control, monitorOf } from '../pipeline/process/compute.js';
import { readOptions } from '../settings/check.js';
import { COMPUTE_SETTINGS, MACHINE_SETTINGS } from '../settings/common.js';
import { option, type TypedOptions } from '../settings/table.js';
import * as is from '../settings/values.js';
import { UsageError } from '../support/errors.js';

export type Engine = Pick<WholeEngine, 'info' | 'scope' | 'read' | 'differentiate' | 'weightedSum'>;

const ENGINE_SETTINGS = {
  // fp16 needs a dynamic loss scale, which only the built-in loop has.
  precision: option(is.choice(['fp32', 'bf16']), 'the floating-point precision'),
  activationCheckpointing: MACHINE_SETTINGS.activationCheckpointing,
  ...COMPUTE_SETTINGS,
};

/** Loads an engine into this process. For libtorch, start the script with `hubert-pretrain exec node SCRIPT`. */
export async function openEngine(options: EngineOptions = {}, control: Control = {}): Promise<Engine> {
  return open(
    readOptions('openEngine', ENGINE_SETTINGS, options as TypedOptions<typeof ENGINE_SETTINGS>),
    monitorOf(control),
  );
}

export function whole(engine: Engine): WholeEngine {
  if (typeof engine?.scope !== 'function')
    throw new UsageError('The first argument must be the engine of `await openEngine()`.');
  return engine as WholeEngine;
}
