// Speech recognition by CTC, as a task for the training loop.
import { CTC_HEAD_PREFIX } from '../checkpoints/foreign.js';
import type { CtcHead, ModelDescription, StoredModel } from '../checkpoints/stored-model.js';
import { type Batch, loadBatches } from '../data/loader.js';
import { type BatchPlan, TrainingStream, validationPlans } from '../data/stream.js';
import type { Utterances } from '../data/utterances.js';
import type { Context } from '../engine/context.js';
import type { Tensor } from '../engine/layers.js';
import type { Parameters } from '../engine/parameters.js';
import { countErrors, errorRates } from '../evaluate/error-rate.js';
import type { Regularization } from '../model/config.js';
import { EXTRACTOR_PREFIX } from '../model/encoder.js';
import { bestClasses, greedyText } from '../model/greedy.js';
import { drawSpanMask, type SpanMasking } from '../model/masking.js';
import { drawLayerDrop, drawNoise, type Noise } from '../model/noise.js';
import { MASK_EMBEDDING } from '../model/pretrain-model.js';
import { normalizeText, speller } from '../model/vocabulary.js';
import { type Instance, instantiate } from '../model/weights.js';
import { frameCount } from '../support/frames.js';
import type { Split } from '../support/layout.js';
import { Random } from '../support/random.js';
import { FinetuneModel, type PaddedAudio } from './finetune-model.js';
import type { ParameterGroup } from './optimizer.js';
import { splitRows } from './pieces.js';
import { writeStartingWeights } from './starting-weights.js';
import type { Metrics, Piece, Sums, Task } from './task.js';
import { sumOverBatches } from './validation.js';

type Spans = Omit<SpanMasking, 'minSpans'>;

export interface FinetuneTaskOptions {
  description: ModelDescription & { head: CtcHead };
  /** The texts are normalised. */
  data: Record<Split, { manifest: Utterances; texts: readonly string[] }>;
  seed: number;
  batchSamples: number;
  workers?: number;
  timeMasking: Spans;
  channelMasking: Spans;
  regularization: Regularization;
  groups: Record<'head' | 'encoder', ParameterGroup>;
  freezeExtractor: boolean;
  /** The first updates train the head alone. */
  freezeEncoderUpdates: number;
  keepHead: boolean;
  /** Opens the model to start from. Without it, all weights are new. */
  openSource?(): Promise<StoredModel>;
}

interface Transcribed extends PaddedAudio {
  texts: string[];
}

const MIN_TIME_SPANS = 2;

export class FinetuneTask implements Task {
  readonly description: FinetuneTaskOptions['description'];
  readonly parameters: Parameters;
  readonly groups: ParameterGroup[];
  readonly stream: TrainingStream;
  readonly sumNames = ['tokens'];
  readonly score = 'cer';
  readonly warmupUpdates: number;
  private readonly validation: BatchPlan[];
  private readonly instance: Instance<FinetuneModel>;
  private readonly spell: (text: string) => Int32Array;

  constructor(
    private readonly options: FinetuneTaskOptions,
    private readonly context: Context,
  ) {
    const { description, data, groups, seed, batchSamples } = options;
    const batching = { seed, batchSamples, minSamples: 0, pad: true };
    this.description = description;
    this.stream = new TrainingStream(data.train.manifest.lengths, batching);
    this.validation = validationPlans(data.valid.manifest.lengths, batching);
    this.instance = instantiate(
      context.engine,
      (weights) => new FinetuneModel(description.encoder, description.head, weights),
    );
    this.parameters = this.instance.parameters;
    this.groups = [{ ...groups.head, includes: isHead }, groups.encoder];
    this.warmupUpdates = Math.max(options.freezeEncoderUpdates, groups.encoder.warmupUpdates);
    this.spell = speller(description.head.vocabulary);
  }

  async initialize(): Promise<void> {
    const { seed, keepHead, openSource } = this.options;
    const model = await openSource?.();
    try {
      const takes = (name: string): boolean => keepHead || !isHead(name);
      await writeStartingWeights(this.instance, seed, this.context, model && { model, takes });
    } finally {
      model?.close();
    }
  }

  load(plans: Iterable<BatchPlan>, split: Split = 'train'): AsyncGenerator<Batch, void> {
    const { data, workers } = this.options;
    return loadBatches(plans, { manifest: data[split].manifest, workers }, this.context);
  }

  trains(name: string, k: number): boolean {
    const { freezeExtractor, freezeEncoderUpdates, timeMasking } = this.options;
    if (freezeExtractor && name.startsWith(EXTRACTOR_PREFIX)) return false;
    if (name === MASK_EMBEDDING && timeMasking.probability === 0) return false;
    return k > freezeEncoderUpdates || isHead(name);
  }

  skips(plan: BatchPlan): string[] {
    const dropped = this.layerDrop(plan);
    return this.instance.model.encoder.transformer.layerPrefixes.filter((_, i) => dropped[i]);
  }

  pieces(batch: Batch, maxSamples: number): Piece[] {
    if (batch.lengths.length === 0) return [];
    const dropped = this.layerDrop(batch.plan);
    const masked = { ...this.withTexts(batch, 'train'), ...this.drawMasks(batch) };
    return splitAndTrim(masked, maxSamples).map((piece, i) => {
      const noise = drawNoise(dropped, this.options.regularization, this.random('dropout', batch.plan, i));
      return () => this.forward(piece, noise).sums;
    });
  }

  /** The gradient is per utterance, as in the recipe. The loss per token is the steadier figure to watch. */
  metrics(sums: Sums): Metrics {
    return { loss: sums.loss / sums.tokens, utterance_loss: sums.loss / sums.count };
  }

  status(metrics: Metrics): string {
    return `loss ${metrics.loss.toFixed(3)}`;
  }

  async validate(_step: number, maxSamples: number): Promise<Metrics | undefined> {
    const names = ['loss', 'count', 'tokens', 'wordErrors', 'words', 'characterErrors', 'characters'] as const;
    const measure = (batch: Batch): number[] => {
      const scores = splitAndTrim(this.withTexts(batch, 'valid'), maxSamples).map((piece) => this.scorePiece(piece));
      return names.map((name) => scores.reduce((sum, score) => sum + score[name], 0));
    };
    const load = (own: readonly BatchPlan[]): AsyncIterable<Batch> => this.load(own, 'valid');
    const totals = await sumOverBatches(this.validation, load, names.length, measure, this.context);
    if (!totals) return undefined;
    const sums = Object.fromEntries(names.map((name, i) => [name, totals[i]])) as Record<
      (typeof names)[number],
      number
    >;
    // With no audio left to read there are no errors, which must not pass for the best score.
    return { ...this.metrics(sums), ...(sums.count > 0 ? errorRates(sums) : { wer: Number.NaN, cer: Number.NaN }) };
  }

  close(): void {
    this.parameters.dispose();
  }

  private forward(
    piece: Transcribed,
    noise?: Noise,
  ): { logits: Tensor; sums: { loss: Tensor; count: number; tokens: number } } {
    const { engine } = this.context;
    const logits = this.instance.model.forward(engine, piece, noise);
    const targets = piece.texts.map(this.spell);
    const loss = engine.ctcLoss(
      logits,
      piece.lengths.map((length) => frameCount(length)),
      targets,
    );
    return {
      logits,
      sums: { loss, count: targets.length, tokens: targets.reduce((sum, { length }) => sum + length, 0) },
    };
  }

  private scorePiece(piece: Transcribed): Record<string, number> {
    const { engine } = this.context;
    const { vocabulary } = this.description.head;
    return engine.scope(() => {
      const { logits, sums } = this.forward(piece);
      const [, frames, classes] = logits.shape;
      const best = bestClasses(engine.read(logits), classes);
      const pairs = piece.texts.map((reference, b) => {
        const heard = greedyText(vocabulary, best.subarray(b * frames, b * frames + frameCount(piece.lengths[b])));
        return { reference, hypothesis: normalizeText(heard, vocabulary) };
      });
      return { ...sums, ...countErrors(pairs), loss: engine.read(sums.loss)[0] };
    });
  }

  private withTexts({ waveforms, lengths, indices }: Batch, split: Split): Transcribed {
    return { waveforms, lengths, texts: indices.map((index) => this.options.data[split].texts[index]) };
  }

  private drawMasks({ waveforms, lengths, plan }: Batch): Pick<PaddedAudio, 'timeMask' | 'channelMask'> {
    const { timeMasking, channelMasking } = this.options;
    const { width } = this.description.encoder;
    const random = this.random('mask', plan);
    const frames = lengths.map((length) => frameCount(length));
    const inTime = { ...timeMasking, minSpans: MIN_TIME_SPANS };
    // One count of channel spans holds for the whole batch.
    const spans = Math.floor((channelMasking.probability * width) / channelMasking.spanLength + random.uniform());
    const inChannels = { ...channelMasking, probability: 0, minSpans: spans };
    const padded = frameCount(waveforms.length / lengths.length);
    return {
      timeMask: inTime.probability > 0 ? drawSpanMask(frames, padded, inTime, random) : undefined,
      channelMask:
        spans > 0
          ? drawSpanMask(
              lengths.map(() => width),
              width,
              inChannels,
              random,
            )
          : undefined,
    };
  }

  private layerDrop(plan: BatchPlan): boolean[] {
    return drawLayerDrop(this.description.encoder.layers, this.options.regularization, this.random('layer drop', plan));
  }

  private random(purpose: string, { cursor }: BatchPlan, piece = 0): Random {
    return new Random(this.options.seed, purpose, cursor.epoch, cursor.index, piece);
  }
}

function isHead(name: string): boolean {
  return name.startsWith(CTC_HEAD_PREFIX);
}

/** Padding changes no output, so each piece sheds what its own longest row does not need. */
function splitAndTrim(
  { waveforms, lengths, texts, timeMask, channelMask }: Transcribed,
  maxSamples: number,
): Transcribed[] {
  return splitRows(lengths.length, waveforms.length / lengths.length, maxSamples).map(({ of }) => {
    const own = of([...lengths]);
    const samples = own.reduce((most, length) => Math.max(most, length));
    return {
      waveforms: firstColumns(of(waveforms), own.length, samples),
      lengths: own,
      texts: of(texts),
      timeMask: timeMask && firstColumns(of(timeMask), own.length, frameCount(samples)),
      channelMask: channelMask && of(channelMask),
    };
  });
}

function firstColumns<T extends Float32Array | Uint8Array>(matrix: T, rows: number, columns: number): T {
  const width = matrix.length / rows;
  const kept = matrix.slice(0, rows * columns) as T;
  for (let b = 1; b < rows; b++) kept.set(matrix.subarray(b * width, b * width + columns), b * columns);
  return kept;
}
