// `extract`, in one computing process or on ranks.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { EngineOptions } from '../engine/choose.js';
import type { ExtractOptions, ExtractResult } from '../pipeline/extract/extract.js';
import { isSharded, OUTPUT_FORMATS, shapeOf } from '../pipeline/extract/folder.js';
import { HIDDEN_FOLDER } from '../pipeline/extract/store.js';
import { withPipesSaved } from '../pipeline/inference/audio-inputs.js';
import { engineOptionsFor } from '../pipeline/inference/onnx-model.js';
import { type Control, compute } from '../pipeline/process/compute.js';
import { launch } from '../pipeline/process/launch.js';
import { type LocalRanks, placeRanks } from '../pipeline/process/placement.js';
import { MACHINE_SETTINGS } from '../settings/common.js';
import { type Values, withDefaults } from '../settings/table.js';
import * as is from '../settings/values.js';
import { removeIfEmpty } from '../support/files.js';
import { COMPUTE_KINDS, checkCall, OPEN_KINDS, PATH, PATHS } from './options.js';

const { gpus, ranks, precision, secondsPerPiece, workers } = MACHINE_SETTINGS;
const { numNodes, nodeRank, masterAddr, masterPort, rankTimeout } = MACHINE_SETTINGS;

/** Those of training's settings that bear on a large corpus. */
export const SCALE_SETTINGS = {
  ...{ gpus, ranks, secondsPerPiece, numNodes, nodeRank, masterAddr, masterPort, rankTimeout },
  precision: { ...precision, default: 'fp32' as const },
  workers: { ...workers, help: 'threads that decode audio, for each rank (default: 1 on a CPU, 4 on a GPU)' },
};

type ScaleOptions = Partial<Values<typeof SCALE_SETTINGS>>;

const LAYER = is.whole(0);
const KINDS = {
  ...{ checkpoint: PATH, audio: PATHS, segments: is.optional(PATH), output: PATH, pretrainingOnly: is.toggle },
  ...{ units: is.toggle, codebook: PATH, format: is.choice(OUTPUT_FORMATS), deduplicate: is.toggle },
  overwrite: is.toggle,
  pool: is.choice(['mean']),
  layerIndex: {
    expected: `${LAYER.expected}, an array of such, or 'all'`,
    accepts: (value: unknown) => value === 'all' || ([value].flat().length > 0 && [value].flat().every(LAYER.accepts)),
  },
  ...(Object.fromEntries(Object.entries(SCALE_SETTINGS).map(([name, { type }]) => [name, type])) as Record<
    keyof ScaleOptions,
    is.ValueType<unknown>
  >),
  ...OPEN_KINDS,
  ...COMPUTE_KINDS,
};

/** Writes a layer's features, or units, of each recording. A second call does only what is left. */
export async function extract(
  options: ExtractOptions & Pick<EngineOptions, keyof typeof COMPUTE_KINDS> & ScaleOptions,
  control: Control = {},
): Promise<ExtractResult> {
  checkCall('extract', options, KINDS, 'checkpoint', 'audio', 'output');
  const { format } = shapeOf(options);
  const stage = ['pipeline/extract/extract', 'extractFeatures'] as const;
  const given = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  const machine = withDefaults({ ...MACHINE_SETTINGS, ...SCALE_SETTINGS }, given);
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
