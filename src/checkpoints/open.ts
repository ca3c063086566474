// The one way in for whatever --checkpoint and --init-from may name.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { PretrainError } from '../support/errors.js';
import type { Monitor } from '../support/events.js';
import { type FindOptions, findCheckpoint } from './find.js';
import { CHECKPOINT_FILES, openOwnModel } from './own.js';
import type { StoredModel } from './stored-model.js';

export interface OpenOptions extends FindOptions {
  /** Overrides what the source says of waveform normalisation. */
  normalize?: boolean;
}

/** The caller closes the model. */
export async function openModel(reference: string, options: OpenOptions, monitor: Monitor): Promise<StoredModel> {
  const checkpoint = findCheckpoint(reference, options);
  if (!checkpoint) throw new PretrainError(`${reference} is not a checkpoint or an experiment folder. Check the path.`);
  const model = options.select === 'ema' ? openAverage(checkpoint) : openOwnModel(checkpoint);
  model.encoder = { ...model.encoder, normalize: options.normalize ?? model.encoder.normalize };
  monitor.report({ type: 'detail', message: `Opened ${model.source}: ${JSON.stringify(model.encoder)}` });
  return model;
}

function openAverage(checkpoint: string): StoredModel {
  if (existsSync(join(checkpoint, CHECKPOINT_FILES.average))) return openOwnModel(checkpoint, CHECKPOINT_FILES.average);
  throw new PretrainError(`${checkpoint} has no averaged weights. Train with --ema-decay, or leave out --select ema.`);
}
