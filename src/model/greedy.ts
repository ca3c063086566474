// Greedy CTC decoding. It needs no engine, since the runtime for exported models uses it too.
import type { Vocabulary } from './vocabulary.js';

/** The class with the highest logit in each frame of [frames, classes]. */
export function bestClasses(logits: Float32Array, classes: number): Int32Array {
  return Int32Array.from({ length: logits.length / classes }, (_, frame) => {
    const row = logits.subarray(frame * classes, (frame + 1) * classes);
    return row.reduce((best, logit, id) => (logit > row[best] ? id : best), 0);
  });
}

/** One class for each frame → words parted by single spaces. Repeats are merged, then blanks removed. */
export function greedyText({ tokens, wordSeparator, special = [] }: Vocabulary, ids: ArrayLike<number>): string {
  let text = '';
  for (let frame = 0; frame < ids.length; frame++) {
    const token = tokens[ids[frame]];
    if (ids[frame] === 0 || ids[frame] === ids[frame - 1] || special.includes(token)) continue;
    text += token === wordSeparator ? ' ' : token;
  }
  return text.replace(/\s+/g, ' ').trim();
}
