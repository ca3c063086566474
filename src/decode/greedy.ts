// Greedy CTC decoding: the likeliest class of each frame.
import { tokenTexts, type Vocabulary } from '../model/vocabulary.js';
import { type Decoder, indexOfLargest, logSoftmaxRows } from './decoder.js';
import { textOf, WordWriter } from './words.js';

export function greedyDecoder(vocabulary: Vocabulary): Decoder {
  const writer = new WordWriter(tokenTexts(vocabulary));
  const best = (row: Float32Array): { id: number; logProbability: number } => {
    const id = indexOfLargest(row);
    return { id, logProbability: row[id] };
  };
  return {
    push: (logits) => writer.write(Array.from(logSoftmaxRows(logits, vocabulary.tokens.length), best)),
    pending: () => writer.ending(),
    finish: () => writer.ending(),
  };
}

/** One class for each frame → words parted by single spaces. */
export function greedyText(vocabulary: Vocabulary, ids: ArrayLike<number>): string {
  const path = Array.from(ids, (id) => ({ id, logProbability: 0 }));
  return textOf(new WordWriter(tokenTexts(vocabulary)).ending(path));
}

/** The class with the highest logit in each frame of [frames, classes]. */
export function bestClasses(logits: Float32Array, classes: number): Int32Array {
  return Int32Array.from({ length: logits.length / classes }, (_, frame) =>
    indexOfLargest(logits.subarray(frame * classes, (frame + 1) * classes)),
  );
}
