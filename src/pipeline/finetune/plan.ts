// What one process does before the ranks fine-tune: from what was asked to every setting, with the data in place.
import { existsSync } from 'node:fs';
import type { OpenOptions } from '../../checkpoints/open.js';
import type { CtcHead, ModelDescription } from '../../checkpoints/stored-model.js';
import { readSnapshot } from '../../data/manifest-snapshot.js';
import { storedVocabulary } from '../../data/transcripts/snapshot.js';
import { type EncoderConfig, MODEL_SIZES } from '../../model/config.js';
import type { Vocabulary } from '../../model/vocabulary.js';
import { deriveLoopSettings } from '../../settings/common.js';
import { FINETUNE_SETTINGS, type FinetuneSettings } from '../../settings/finetune.js';
import { type Request, settle } from '../../settings/request.js';
import { readRunSettings, type Source } from '../../settings/stored.js';
import { keyOf, withDefaults } from '../../settings/table.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { removeLeftovers } from '../../support/files.js';
import { checkpointSteps, iterationsIn, layout } from '../../support/layout.js';
import { FinetuneModel } from '../../train/finetune-model.js';
import { countParameters, describeSource, sizeOfSource } from '../run/model.js';
import { prepareTranscribed } from './data.js';

export interface FinetunePlan {
  settings: FinetuneSettings;
  description: ModelDescription & { head: CtcHead };
  /** The model of --checkpoint. */
  source?: Source;
}

const RECIPE = { learningRate: 5e-5, batch: 200, frozenUpdates: 10_000, channelSpan: 64, validInterval: 500 };
const TINY = { ...RECIPE, learningRate: 1e-3, batch: 16 };

/** The updates of fairseq's fine-tuning configurations for base, by the hours that they train on. */
const LENGTHS = [
  { hours: 1, updates: 13_000 },
  { hours: 10, updates: 20_000 },
  { hours: 100, updates: 80_000 },
  { hours: 960, updates: 320_000 },
];
/** Those configurations freeze the encoder at 10 h, and not at 100 h. */
const MOST_HOURS_FROZEN = 30;

export async function planFinetuning(request: Request, ranks: number, monitor: Monitor): Promise<FinetunePlan> {
  const { expDir, explicit, overrides } = request;
  const run = layout.run(expDir, 'finetune');
  const stored = checkpointSteps(run).length > 0 ? readRunSettings(run) : undefined;
  const asked = withDefaults(FINETUNE_SETTINGS, explicit.all);
  // A model that has only moved is no change.
  const isSame = async (name: string, value: unknown): Promise<boolean> =>
    name === 'checkpoint' &&
    typeof value === 'string' &&
    (await describeSource(value, sourceOptions({ ...asked, normalize: false }), monitor)).fingerprint ===
      stored?.source?.fingerprint;
  const { known, changes } = await settle(FINETUNE_SETTINGS, request, 'finetune', isSame);
  const settings = withDefaults(FINETUNE_SETTINGS, { ...known, expDir });
  if (!settings.train) {
    throw new UsageError(
      'Name the transcribed speech with --train: a folder with .trans.txt files, or a table of path and text.',
    );
  }
  if (settings.checkpoint === undefined) settings.checkpoint = ownPretraining(expDir);
  const source = stored
    ? stored.source
    : settings.checkpoint
      ? await describeSource(settings.checkpoint, sourceOptions(settings), monitor)
      : undefined;
  const encoder = deriveModel(settings, source);

  if (existsSync(run)) removeLeftovers(run, 2);
  await prepareTranscribed(settings, keptVocabulary(settings, source), request, monitor);
  const vocabulary = storedVocabulary(run);
  settings.letterCase = vocabulary.letterCase;
  settings.punctuation = vocabulary.punctuation;
  deriveUpdates(settings, readSnapshot(run).splits.train.seconds / 3600, ranks);
  for (const message of [...overrides, ...changes]) monitor.report({ type: 'note', message });
  return { settings, description: { encoder, head: { kind: 'ctc', vocabulary } }, source };
}

/** In an experiment folder, a new head goes on the pretrained model, and a kept one is its fine-tuning's. */
export function sourceOptions({ select, normalize, keepHead }: FinetuneSettings): OpenOptions {
  return { select, normalize, pretrainingOnly: !keepHead };
}

export function parameterCount({ description: { encoder, head } }: FinetunePlan): number {
  return countParameters((weights) => new FinetuneModel(encoder, head, weights));
}

function ownPretraining(expDir: string): string {
  if (iterationsIn(expDir).length > 0) return expDir;
  throw new UsageError(
    `${expDir} holds no pretrained model. Name one with --checkpoint, or its folder with --exp-dir.`,
  );
}

function deriveModel(settings: FinetuneSettings, source?: Source): EncoderConfig {
  if (source) settings.modelName = sizeOfSource(source, settings.checkpoint, settings.modelName);
  settings.modelName ??= 'base';
  const encoder = source?.encoder ?? MODEL_SIZES[settings.modelName].encoder;
  settings.normalize ??= encoder.normalize;
  settings.freezeExtractor ??= source !== undefined;
  settings.maskChannelLength ??= Math.min(RECIPE.channelSpan, Math.ceil(encoder.width / 12));
  return { ...encoder, normalize: settings.normalize };
}

function keptVocabulary(settings: FinetuneSettings, source?: Source): Vocabulary | undefined {
  if (!settings.keepHead) return undefined;
  if (source?.head?.kind !== 'ctc') {
    throw new UsageError(
      `--keep-head needs a fine-tuned --checkpoint, and ${settings.checkpoint ?? 'none'} has no CTC head. Leave it out.`,
    );
  }
  const { vocabulary } = source.head;
  for (const rule of ['letterCase', 'punctuation'] as const) {
    if ((settings[rule] ?? vocabulary[rule]) === vocabulary[rule]) continue;
    throw new UsageError(
      `The kept head has --${keyOf(rule)} ${vocabulary[rule]}. Leave out that flag, or --keep-head.`,
    );
  }
  return vocabulary;
}

/** Linear between fairseq's lengths, with both axes logarithmic, and to the nearest thousand. */
export function updatesFor(hours: number): number {
  const above = LENGTHS.findIndex((length) => length.hours >= hours);
  if (above <= 0) return (LENGTHS.at(above) as (typeof LENGTHS)[number]).updates;
  const [low, high] = [LENGTHS[above - 1], LENGTHS[above]];
  const share = Math.log(hours / low.hours) / Math.log(high.hours / low.hours);
  return 1000 * Math.round((low.updates * (high.updates / low.updates) ** share) / 1000);
}

export function deriveUpdates(settings: FinetuneSettings, hours: number, ranks: number): void {
  const size = settings.modelName === 'tiny' ? TINY : RECIPE;
  settings.maxUpdates ??= updatesFor(hours);
  const { maxUpdates } = settings;
  const freezes = settings.checkpoint !== null && !settings.keepHead && hours < MOST_HOURS_FROZEN;
  const frozen = maxUpdates >= LENGTHS[0].updates ? size.frozenUpdates : Math.floor(maxUpdates / 2);
  settings.freezeEncoderUpdates ??= freezes ? frozen : 0;
  settings.warmupUpdates ??= Math.round(0.1 * maxUpdates);
  settings.learningRate ??= size.learningRate;
  if (maxUpdates >= 10 * size.validInterval)
    settings.validInterval ??= Math.max(size.validInterval, Math.round(maxUpdates / 40));
  deriveLoopSettings(settings, size.batch, ranks);

  const rest = (warmup: number, hold: number): number => Math.max(0, maxUpdates - warmup - hold);
  settings.headLearningRate ??= settings.learningRate;
  settings.headSchedule ??= settings.schedule;
  settings.headWarmupUpdates ??= settings.warmupUpdates;
  settings.headHoldUpdates ??= settings.holdUpdates;
  settings.headDecayUpdates ??= settings.decayUpdates ?? rest(settings.headWarmupUpdates, settings.headHoldUpdates);
  settings.decayUpdates ??= rest(settings.warmupUpdates, settings.holdUpdates);
  settings.headOptimizer ??= settings.optimizer;
  settings.headBetas ??= settings.betas;
  settings.headEps ??= settings.eps;
  settings.headWeightDecay ??= settings.weightDecay;
}
