// `extract`, in one computing process or on ranks.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { ExtractResult } from '../pipeline/extract/extract.js';
import { isSharded, shapeOf } from '../pipeline/extract/folder.js';
import { HIDDEN_FOLDER } from '../pipeline/extract/store.js';
import { withPipesSaved } from '../pipeline/inference/audio-inputs.js';
import { engineOptionsFor } from '../pipeline/inference/onnx-model.js';
import { type Control, compute } from '../pipeline/process/compute.js';
import { launch } from '../pipeline/process/launch.js';
import { type LocalRanks, placeRanks } from '../pipeline/process/placement.js';
import { readOptions } from '../settings/check.js';
import { MACHINE_SETTINGS } from '../settings/common.js';
import { EXTRACT_SETTINGS, type ExtractOptions } from '../settings/inference.js';
import { withDefaults } from '../settings/table.js';
import { removeIfEmpty } from '../support/files.js';

/** Writes a layer's features, or units, of each recording. A second call does only what is left. */
export async function extract(given: ExtractOptions, control: Control = {}): Promise<ExtractResult> {
  const options = readOptions('extract', EXTRACT_SETTINGS, given);
  const { format } = shapeOf(options);
  const stage = ['pipeline/extract/extract', 'extractFeatures'] as const;
  const machine = withDefaults({ ...MACHINE_SETTINGS, ...EXTRACT_SETTINGS }, options);
  // Any fault in the placement is for `launch` to report.
  const { size = 1, launcher } = await placeRanks(machine).catch((): Partial<LocalRanks> => ({}));
  // Unasked, a launcher's tasks are not joined: each may have been given files of its own, or only one may call.
  if ([options.format, options.gpus, options.ranks, options.numNodes].every((option) => option === undefined)) {
    const message = `Each task of ${launcher} does all the audio that it is given. To share it, add --format ${format}.`;
    if (size > 1) control.onProgress?.({ type: 'note', message });
    return withPipesSaved(options.audio, (audio) =>
      compute(...stage, engineOptionsFor({ ...options, audio }), control),
    );
  }

  // Ranks meet through libtorch, even when ONNX Runtime computes.
  const { engine } = engineOptionsFor({ ...options, device: options.gpus ? 'cuda' : options.device });
  const alone = engine && size === 1 ? { engine } : {};
  const lock = isSharded(format) ? { folder: join(options.output, HIDDEN_FOLDER), flag: '--output' } : undefined;
  const existed = existsSync(options.output);
  try {
    return await withPipesSaved(options.audio, (audio) =>
      launch({ ...machine, ...alone, lock }, control, ({ onRanks }) =>
        onRanks<ExtractResult>(...stage, { ...options, audio }),
      ),
    );
  } finally {
    if (!existed) removeIfEmpty([options.output]);
  }
}
