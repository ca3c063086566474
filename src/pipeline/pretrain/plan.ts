// From what was asked to every setting of every iteration.
import { sep } from 'node:path';
import type { StreamOptions } from '../../data/stream.js';
import { type LabelRecord, readLabelRecord } from '../../labels/record.js';
import { type EncoderConfig, MODEL_SIZES } from '../../model/config.js';
import { HubertPretrainModel } from '../../model/pretrain-model.js';
import { deriveLoopSettings } from '../../settings/common.js';
import { namesIn, valuesFor } from '../../settings/given.js';
import { PRETRAIN_SETTINGS, type PretrainSettings } from '../../settings/pretrain.js';
import { type Request, settle } from '../../settings/request.js';
import { readRunSettings, type Source, writeRunSettings } from '../../settings/stored.js';
import { keyOf, withDefaults } from '../../settings/table.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { checkpointSteps, layout } from '../../support/layout.js';
import { countParameters, describeSource, sizeOfSource } from '../run/model.js';

export interface IterationPlan {
  iteration: number;
  settings: PretrainSettings;
  encoder: EncoderConfig;
  finalDim: number;
  /** The model of --init-from. */
  source?: Source;
  /** What --normalize or --no-normalize said, as against what the size or the source implies. */
  askedNormalize?: boolean;
}

const RECIPE = { learningRate: 5e-4, batch: 87.5, window: 15.625, warmup: 32_000 };
const TINY = { ...RECIPE, learningRate: 1e-3, batch: 16, window: 4 };
const DEMO = { maxUpdates: 300, numClasses: 100 };

/** The settings that hold for the whole experiment. */
export function commonSettings({ recipe, explicit, expDir }: Request): PretrainSettings {
  return pretrainSettings({ ...valuesFor(recipe, 1), ...valuesFor(explicit, 1) }, expDir);
}

function pretrainSettings(known: object, expDir: string): PretrainSettings {
  const settings = withDefaults(PRETRAIN_SETTINGS, { ...known, expDir });
  if (settings.dataset === 'demo' && !('export' in known)) settings.export = ['onnx'];
  return settings;
}

export async function planIterations(request: Request, ranks: number, monitor: Monitor): Promise<IterationPlan[]> {
  const { iterations } = commonSettings(request);
  const plans: IterationPlan[] = [];
  const notes = new Set(request.overrides);
  for (let iteration = 1; iteration <= iterations; iteration++) {
    const own = iteration === 1 ? request : withoutCommonCheckpoint(request);
    const { plan, changes } = await planIteration(own, iteration, plans.at(-1), ranks, monitor);
    plans.push(plan);
    for (const change of changes) notes.add(change);
  }
  for (const message of notes) monitor.report({ type: 'note', message });
  return plans;
}

/** One --checkpoint gives the first labels. Later ones come from the iteration before, or there would be no progress. */
function withoutCommonCheckpoint(request: Request): Request {
  const { checkpoint: _, ...all } = request.explicit.all;
  return { ...request, explicit: { ...request.explicit, all } };
}

export function storePlans(plans: readonly IterationPlan[], { expDir, remembered }: Request): void {
  for (const { iteration, settings, source } of plans) {
    const given = iteration === 1 ? remembered : undefined;
    writeRunSettings(layout.run(expDir, iteration), PRETRAIN_SETTINGS, { settings, given, source });
  }
}

/** A list is for several iterations: `--max-updates 250,000` must not quietly mean 250. */
export function checkLists(request: Request): void {
  const { iterations } = commonSettings(request);
  const { now, explicit, recipe } = request;
  if (now.each.length <= iterations || 'iterations' in explicit.all || 'iterations' in recipe.all) return;
  const name = namesIn({ all: {}, each: now.each.slice(iterations) })[0];
  throw new UsageError(
    `--${keyOf(name)} has ${now.each.length} values, one for each iteration. Pass --iterations ${now.each.length}, ` +
      'or one value, with no commas in the number.',
  );
}

async function planIteration(
  request: Request,
  iteration: number,
  previous: IterationPlan | undefined,
  ranks: number,
  monitor: Monitor,
): Promise<{ plan: IterationPlan; changes: string[] }> {
  const run = layout.run(request.expDir, iteration);
  const stored = readRunSettings(run);
  const labels = readLabelRecord(layout.labels(run));
  const asked = withDefaults(PRETRAIN_SETTINGS, valuesFor(request.explicit, iteration));
  const describe = (reference: string, normalize?: boolean): Promise<Source> =>
    describeSource(reference, { select: asked.select, normalize, pretrainingOnly: true }, monitor);
  // A model that has only moved is no change.
  const fingerprints: Record<string, string | undefined> = {
    initFrom: stored?.source?.fingerprint,
    checkpoint: labels?.origin.featureType === 'hubert' ? labels.origin.model : undefined,
  };
  const isSame = async (name: string, value: unknown): Promise<boolean> =>
    typeof value === 'string' && !!fingerprints[name] && (await describe(value)).fingerprint === fingerprints[name];

  const { known, changes } = await settle(PRETRAIN_SETTINGS, request, iteration, isSame);
  const settings = pretrainSettings(known, request.expDir);
  const started = checkpointSteps(run).length > 0;
  const { initFrom } = settings;
  const source = !initFrom ? undefined : started ? stored?.source : await describe(initFrom, settings.normalize);
  const plan = { iteration, settings, source, askedNormalize: asked.normalize, ...deriveModel(settings, source) };

  deriveLabels(settings, previous, labels);
  const { checkpoint, featureType, layerIndex } = settings;
  // A wrong model or layer is refused now, and not after days of training.
  const canWait = layerIndex !== undefined && mayBeUntrained(checkpoint, previous);
  if (!labels && featureType === 'hubert' && !canWait) {
    const teacher = checkpoint ? await describe(checkpoint, asked.normalize) : (previous ?? source);
    // Layer 6 of 12 from a model that learnt MFCC labels, and layer 9 from a later one or a released one.
    const isEarly = previous ? previous.settings.featureType === 'mfcc' : !initFrom;
    if (teacher) deriveLayer(settings, teacher.encoder.layers, isEarly ? 0.5 : 0.75);
  }
  deriveUpdates(settings, ranks);
  checkPlan(settings, iteration === 1, labels !== undefined);
  return { plan, changes };
}

/** Whether it lies in this experiment, whose iteration before is not finished. */
function mayBeUntrained(checkpoint: string | null, previous?: IterationPlan): boolean {
  if (!checkpoint || !previous) return false;
  const { expDir, maxUpdates } = previous.settings;
  const isOwn = (checkpoint + sep).startsWith(expDir + sep);
  return isOwn && !checkpointSteps(layout.run(expDir, previous.iteration)).includes(maxUpdates);
}

function deriveModel(settings: PretrainSettings, source?: Source): Pick<IterationPlan, 'encoder' | 'finalDim'> {
  if (source) settings.modelName = sizeOfSource(source, settings.initFrom, settings.modelName);
  settings.modelName ??= settings.dataset === 'demo' ? 'tiny' : 'base';
  const { encoder, finalDim, regularization } = MODEL_SIZES[settings.modelName];
  settings.normalize ??= (source?.encoder ?? encoder).normalize;
  settings.dropout ??= regularization.hiddenDropout;
  settings.layerDrop ??= regularization.layerDrop;
  settings.featureGradMult ??= regularization.featureGradMult;
  return {
    encoder: { ...(source?.encoder ?? encoder), normalize: settings.normalize },
    finalDim: source?.head?.kind === 'units' ? source.head.finalDim : finalDim,
  };
}

function deriveLabels(settings: PretrainSettings, previous?: IterationPlan, labels?: LabelRecord): void {
  const isDemo = settings.dataset === 'demo';
  if (labels?.origin.featureType === 'imported') {
    settings.featureType ??= labels.rate === 100 ? 'mfcc' : 'hubert';
    settings.numClasses ??= labels.classes;
  }
  settings.featureType ??= previous || settings.checkpoint || settings.initFrom ? 'hubert' : 'mfcc';
  settings.numClasses ??= isDemo ? DEMO.numClasses : settings.featureType === 'mfcc' ? 100 : 500;
  settings.mfccMeanNorm ??= isDemo;
}

function deriveLayer(settings: PretrainSettings, layers: number, share: number): void {
  settings.layerIndex ??= Math.round(layers * share);
  if (settings.layerIndex === 'auto' || settings.layerIndex <= layers) return;
  throw new UsageError(
    `--layer-index ${settings.layerIndex} is past the ${layers} layers of the model that makes the labels. Lower it.`,
  );
}

function deriveUpdates(settings: PretrainSettings, ranks: number): void {
  const size = settings.modelName === 'tiny' ? TINY : RECIPE;
  const continues = settings.initFrom !== null;
  const recipeLength = continues ? 50_000 : settings.featureType === 'mfcc' ? 250_000 : 400_000;
  settings.maxUpdates ??= settings.dataset === 'demo' ? DEMO.maxUpdates : recipeLength;
  const { maxUpdates } = settings;
  settings.headOnlyUpdates ??= continues ? Math.min(2000, Math.floor(maxUpdates / 10)) : 0;
  // The paper's 8% where the recipe's would take over half the run. A continued encoder gets its own, once unfrozen.
  const warmup = maxUpdates >= 2 * size.warmup ? size.warmup : Math.round(0.08 * maxUpdates);
  settings.warmupUpdates ??= warmup + settings.headOnlyUpdates;
  settings.learningRate ??= size.learningRate / (continues ? 10 : 1);
  settings.headLearningRate ??= size.learningRate;
  settings.windowSeconds ??= size.window;
  deriveLoopSettings(settings, size.batch, ranks);
}

function checkPlan(settings: PretrainSettings, isFirst: boolean, isLabelled: boolean): void {
  const { featureType, layerIndex, checkpoint, recipe, initFrom } = settings;
  const isAligned = settings.phones !== null || settings.dataset === 'demo';
  const refuse = (message: string): never => {
    throw new UsageError(message);
  };
  if (recipe === 'continue' && !initFrom) refuse('--recipe continue needs a model. Name one with --init-from.');
  if (settings.maskedWeight + settings.unmaskedWeight === 0) {
    refuse('--masked-weight and --unmasked-weight are both 0, so nothing would be learnt. Raise one of them.');
  }
  if (settings.pnmiInterval > 0 && !isAligned) refuse('--pnmi-interval needs alignments. Give --phones.');
  if (isLabelled) return;
  if (featureType === 'mfcc') {
    if (checkpoint) refuse('--checkpoint is for --feature-type hubert. To start from its weights, use --init-from.');
    return;
  }
  if (!checkpoint && !initFrom && isFirst) {
    refuse(
      `${recipe ? `--recipe ${recipe}` : '--feature-type hubert'} makes its labels with a model. Name one with --checkpoint.`,
    );
  }
  if (layerIndex === 'auto' && !isAligned) {
    refuse('--layer-index auto needs alignments. Give --phones, or the number of a layer.');
  }
}

export function parameterCount({ encoder, finalDim, settings }: IterationPlan): number {
  const head = { classes: settings.numClasses, finalDim };
  return countParameters((weights) => new HubertPretrainModel(encoder, head, weights));
}

export function streamOptions({
  seed,
  pad,
  windowSeconds,
  minSeconds,
  secondsPerBatch,
}: PretrainSettings): StreamOptions {
  const [windowSamples, minSamples, batchSamples] = [windowSeconds, minSeconds, secondsPerBatch].map((seconds) =>
    Math.round(SAMPLE_RATE * seconds),
  );
  return { seed, pad, windowSamples, minSamples, batchSamples };
}
