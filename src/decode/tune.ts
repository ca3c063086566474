// Finds the language model's weight and the word score that make the fewest errors.
import { DECODE_RANGES } from './index.js';

export interface Weights {
  lmWeight: number;
  wordScore: number;
}

/** Coarse to fine. */
const STEPS = [
  { lmWeight: 0.25, wordScore: 1.5 },
  { lmWeight: 0.125, wordScore: 0.75 },
];
/** With the diagonal along which the two offset each other: a greater weight makes each word dearer. */
const MOVES = [
  [1, 1],
  [1, 0],
  [0, 1],
].flatMap(([a, b]) => [
  [a, b],
  [-a, -b],
]);

/** A pattern search from `start`, which it leaves only for strictly fewer errors. It takes about 15 to 25 trials. */
export async function tuneWeights(start: Weights, errorsWith: (weights: Weights) => Promise<number>): Promise<Weights> {
  const tried = new Set<string>();
  let best = { weights: start, errors: Number.POSITIVE_INFINITY };
  const attempt = async (weights: Weights): Promise<void> => {
    const key = `${weights.lmWeight} ${weights.wordScore}`;
    if (tried.has(key)) return;
    tried.add(key);
    const errors = await errorsWith(weights);
    if (errors < best.errors) best = { weights, errors };
  };
  const moved = (from: Weights, name: keyof Weights, by: number): number => {
    const [least, most] = DECODE_RANGES[name];
    return Math.min(most, Math.max(least, Number((from[name] + by).toFixed(4))));
  };
  await attempt(start);
  for (const step of STEPS) {
    for (let from: Weights | undefined; from !== best.weights; ) {
      from = best.weights;
      for (const [a, b] of MOVES) {
        const lmWeight = moved(from, 'lmWeight', a * step.lmWeight);
        await attempt({ lmWeight, wordScore: moved(from, 'wordScore', b * step.wordScore) });
      }
    }
  }
  return best.weights;
}
