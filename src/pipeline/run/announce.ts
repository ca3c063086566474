// What a run says of itself before it starts: everything in its log, and the gist on the screen.

import { hostname, totalmem } from 'node:os';
import type { Context } from '../../engine/context.js';
import { describeMfcc } from '../../labels/origin.js';
import { readLabelRecord } from '../../labels/record.js';
import { sizeOf } from '../../model/config.js';
import type { DesignName } from '../../model/designs.js';
import { batchesPerUpdate, type LoopSettings } from '../../settings/common.js';
import type { IterationPlan } from '../../settings/resolve-pretrain.js';
import { keyOf, showValue } from '../../settings/table.js';
import { formatBytes, formatCount, formatPercent, shellWord } from '../../support/format.js';
import { packageVersion } from '../../support/package.js';
import { labelsFolder } from '../label/request.js';
import { modelOf } from '../pretrain/training.js';
import { describeModel, describeTrained } from './model.js';

/** The audio in one of the paper's updates. */
const RECIPE_SECONDS: Record<string, number | undefined> = { base: 2800, large: 7200, xlarge: 5760 };

export function announce(command: string[], plans: readonly IterationPlan[], trains: boolean, context: Context): void {
  const named = plans.map(({ iteration, settings }) => [`iteration ${iteration}`, settings] as const);
  announceRun(command, Object.fromEntries(named), context);
  for (const plan of trains ? plans : []) {
    const { settings } = plan;
    const start = plan.start ? `, from ${plan.start}` : '';
    const lines = [
      `Iteration ${plan.iteration}: ${describeModel(modelOf(plan), start)} ` +
        `on ${settings.numClasses} classes of ${describeFeatures(plan)}`,
      ...describeBlock(plan),
      ...describeTrained(modelOf(plan), settings.trainLayers),
      describeUpdates(
        settings,
        context,
        plan.start || settings.budget ? undefined : RECIPE_SECONDS[sizeOf(plan.encoder) ?? ''],
      ),
    ];
    context.report({ type: 'note', message: lines.join('\n  ') });
  }
}

const BLOCK_NOTES: Partial<Record<DesignName, string>> = {
  'lean-conformer': 'This block exports only to ONNX. --block wav2vec2-bert loads in transformers, and learns less',
  'wav2vec2-bert': 'This block loads in transformers. In the same time, --block lean-conformer learns more',
};

/** Only while the choice is open. */
function describeBlock({ iteration, start, settings }: IterationPlan): string[] {
  const note = BLOCK_NOTES[settings.block];
  return note && iteration === 1 && !start ? [note] : [];
}

/** The opening of any run's log. `settings` are by the name of their run. */
export function announceRun(command: string[], settings: Record<string, object>, context: Context): void {
  const { engine, ranks, report } = context;
  report({ type: 'detail', message: `Command: hubert-pretrain ${command.map(shellWord).join(' ')}` });
  for (const [run, values] of Object.entries(settings)) {
    const pairs = Object.entries(values).flatMap(([name, value]) =>
      value === undefined ? [] : [`${keyOf(name)}=${showValue(value)}`],
    );
    report({ type: 'detail', message: `Settings of ${run}: ${pairs.join(' ')}` });
  }
  const { library, hardware, trainsInInt16 } = engine.info;
  const precision = trainsInInt16 ? 'int16' : engine.info.precision;
  const machine = `${hostname()}, ${process.platform} ${process.arch}, ${formatBytes(totalmem())} of memory`;
  report({ type: 'detail', message: `hubert-pretrain ${packageVersion()}, Node ${process.versions.node}, ${library}` });
  report({ type: 'detail', message: `Rank ${ranks.rank} of ${ranks.size}, process ${process.pid} on ${machine}` });
  const count = ranks.size > 1 ? `${ranks.size} ranks of ` : '';
  report({ type: 'note', message: `Computing with ${library} in ${precision} on ${count}${hardware}.` });
}

export function describeUpdates(settings: LoopSettings, { ranks, report }: Context, recipeSeconds?: number): string {
  const { maxUpdates, secondsPerBatch, learningRate, warmupUpdates } = settings;
  const batches = batchesPerUpdate(settings);
  const seconds = batches * secondsPerBatch;
  if (batches % ranks.size !== 0 && ranks.rank === 0) {
    const message =
      `An update's ${formatCount(batches, 'batch')} cannot be shared evenly among ${ranks.size} ranks, so some will wait. ` +
      'In a new run, make --seconds-per-update a multiple of the ranks times --seconds-per-batch.';
    report({ type: 'warning', message });
  }
  if (warmupUpdates >= maxUpdates && ranks.rank === 0) {
    report({ type: 'warning', message: `The run will end within its ${formatCount(warmupUpdates)} --warmup-updates.` });
  }
  const parts = batches > 1 ? ` (${batches} × ${secondsPerBatch} s)` : '';
  const beside = !recipeSeconds
    ? ''
    : seconds === recipeSeconds
      ? ", as in the paper's recipe"
      : `, ${formatPercent(seconds / recipeSeconds)} of the recipe's ${formatCount(recipeSeconds)} s (see --seconds-per-update)`;
  return (
    `${formatCount(maxUpdates, 'update')} of up to ${seconds.toLocaleString('en-US')} s of audio${parts}${beside}; ` +
    `learning rate ${learningRate.toExponential()} after ${formatCount(warmupUpdates)} of warm-up`
  );
}

function describeFeatures({ iteration, settings }: IterationPlan): string {
  const {
    expDir,
    featureType,
    mfccMeanNorm: meanNorm,
    mfccVarianceNorm: varianceNorm,
    layerIndex,
    checkpoint,
  } = settings;
  const origin = readLabelRecord(labelsFolder({ expDir, iteration }))?.origin;
  if (origin?.featureType === 'imported') return 'the labels that came with the corpus';
  if (featureType === 'mfcc') return `${describeMfcc({ meanNorm, varianceNorm })}s`;
  const model = checkpoint ?? (iteration > 1 ? `iteration ${iteration - 1}` : 'that model');
  return `${layerIndex === 'auto' ? 'the best layer' : `layer ${layerIndex}`} of ${model}`;
}
