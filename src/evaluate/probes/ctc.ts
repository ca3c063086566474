// The CTC probe: a linear layer learns to spell from the frozen features. It needs transcripts and no alignments.

import { bestClasses, greedyText } from '../../decode/greedy.js';
import type { Affine, Tensor } from '../../engine/layers.js';
import { buildVocabulary, speller } from '../../model/vocabulary.js';
import { sum } from '../../support/collections.js';
import { Random } from '../../support/random.js';
import { framesOf } from '../clips.js';
import { errorShares, errorStatistics } from '../error-statistics.js';
import { divideByVoice, scaledWriter, withFittedHead } from './head.js';
import type { Passage } from './passages.js';
import type { Measurements, Probe } from './probe.js';

const FITTING = { updates: 300, learningRate: 0.1 };
const BATCH_FRAMES = 1000;

/** Each passage is a whole utterance, and its text is normalised. */
export function ctcProbe(texts: ReadonlyMap<Passage, string>, seed: number): Probe {
  const passages = [...texts.keys()];
  const { fit, test, about } = divideByVoice(passages, seed);
  const vocabulary = buildVocabulary(texts.values(), { letterCase: 'keep', punctuation: 'keep' });
  const [spell, classes] = [speller(vocabulary), vocabulary.tokens.length];
  // Without the last separator: the head cannot know where a tightly cut clip ends.
  const targetOf = (passage: Passage): Int32Array => spell(texts.get(passage) as string).subarray(0, -1);
  // Frames that write no character are blanks.
  const counts = new Int32Array(classes);
  for (const passage of fit) for (const id of targetOf(passage)) counts[id]++;
  counts[0] = framesOf(fit) - sum([...counts]);
  return {
    passages,
    about: { ctcCer: `character error rate ${about}.` },
    identity: [seed, [...texts].map(([{ speaker }, text]) => [speaker, text])],
    async score(features, context): Promise<Measurements> {
      const { engine } = context;
      const { width } = features;
      const write = scaledWriter(fit, features);
      /** The last passage of a batch is its longest. */
      const upload = (batch: readonly Passage[]): Tensor => {
        const rows = batch[batch.length - 1].frames;
        const values = new Float32Array(batch.length * rows * width);
        for (const [b, passage] of batch.entries()) write(passage, values, b * rows);
        return engine.upload(withPrevious(values, width, rows), [batch.length, rows, 2 * width]);
      };
      const lossOf = (logits: Tensor, batch: readonly Passage[]): Tensor =>
        engine.ctcLoss(
          logits,
          batch.map(({ frames }) => frames),
          batch.map(targetOf),
        );

      const batches = pack(fit).map((batch) => ({ batch, inputs: engine.scope(() => upload(batch)) }));
      const random = new Random(seed, 'CTC probe');
      const loss = (head: Affine, update: number): Tensor => {
        if (update % batches.length === 0) random.shuffle(batches);
        const { batch, inputs } = batches[update % batches.length];
        return lossOf(engine.linear(inputs, head), batch);
      };
      const hear = (
        passage: Passage,
        head: Affine,
      ): { name: string; reference: string; hypothesis: string; nats: number } =>
        engine.scope(() => {
          const logits = engine.linear(upload([passage]), head);
          return {
            name: passage.name,
            reference: texts.get(passage) as string,
            hypothesis: greedyText(vocabulary, bestClasses(engine.read(logits), classes)),
            nats: engine.read(lossOf(logits, [passage]))[0],
          };
        });
      try {
        const heard = await withFittedHead({ ...FITTING, width: 2 * width, counts, loss }, context, (head) =>
          test.map((passage) => hear(passage, head)),
        );
        const { cer, cerInterval, characterEdits, characters, perUtterance } = errorStatistics(heard);
        return {
          ctcCer: {
            ...{ value: cer, interval: cerInterval, edits: characterEdits },
            loss: sum(heard.map(({ nats }) => nats)) / characters,
            perUtterance: errorShares(perUtterance).cer,
          },
        };
      } finally {
        for (const { inputs } of batches) engine.dispose(inputs);
      }
    },
  };
}

/**
 * [B, rows, width] → [B, rows, 2 · width], each frame beside the one before it. A letter lasts several frames and is
 * written once, so a head that could not see where it starts would score steady features lower.
 */
function withPrevious(values: Float32Array, width: number, rows: number): Float32Array {
  const pairs = new Float32Array(2 * values.length);
  for (let row = 0, at = 0; at < values.length; row++, at += width) {
    const isFirst = row % rows === 0;
    pairs.set(values.subarray(isFirst ? at : at - width, at + width), 2 * at + (isFirst ? width : 0));
  }
  return pairs;
}

/** Passages of about one length go together, so that little is padding. */
function pack(passages: readonly Passage[]): Passage[][] {
  const batches: Passage[][] = [];
  for (const passage of passages.toSorted((a, b) => a.frames - b.frames)) {
    const last = batches.at(-1);
    if (last && (last.length + 1) * passage.frames <= BATCH_FRAMES) last.push(passage);
    else batches.push([passage]);
  }
  return batches;
}
