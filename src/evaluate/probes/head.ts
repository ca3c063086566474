// What the probes that train a head have in common: the voices that they hold out, scaled inputs, and the fitting.

import type { Engine } from '../../engine/engine.js';
import type { Affine, Tensor } from '../../engine/layers.js';
import { instantiate } from '../../model/weights.js';
import { groupBy } from '../../support/collections.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { Random } from '../../support/random.js';
import { framesOf, secondsOf } from '../clips.js';
import type { Passage } from './passages.js';
import { type LayerFeatures, TooLittleError } from './probe.js';

const HELD_OUT_SHARE = 0.25;

export interface Division {
  fit: Passage[];
  test: Passage[];
  /** As in "on 6 min of 5 speakers, fitted on 18 min of 15 others". */
  about: string;
}

/** Holds out about a quarter of the audio, by speaker. Where there is one speaker, by utterance. */
export function divideByVoice(passages: readonly Passage[], seed: number): Division {
  const hasSpeakers = new Set(passages.map(({ speaker }) => speaker)).size > 1;
  const groups = groupBy(passages, ({ speaker, name }) => (hasSpeakers ? speaker : name));
  if (groups.size < 2)
    throw new TooLittleError('A probe needs two utterances, to fit on one and test on another. Give more.');

  const order = new Random(seed, 'held-out voices').shuffle([...groups.values()]);
  let held = 0;
  for (let wanted = HELD_OUT_SHARE * secondsOf(passages); wanted > 0 && held < order.length - 1; held++) {
    wanted -= secondsOf(order[held]);
  }
  const [test, fit] = [order.slice(0, held).flat(), order.slice(held).flat()];
  const [tested, fitted] = [test, fit].map((part) => formatDuration(secondsOf(part)));
  const about = hasSpeakers
    ? `on ${tested} of ${formatCount(held, 'speaker')}, fitted on ${fitted} of ${formatCount(order.length - held, 'other')}`
    : `on ${tested}, fitted on another ${fitted}. No speaker is held out: put each one's audio in a folder of its own`;
  return { fit, test, about };
}

/** Copies a passage's features into a matrix, each scaled as gives it mean 0 and variance 1 in `fit`. */
export function scaledWriter(
  fit: readonly Passage[],
  { width, of }: LayerFeatures,
): (passage: Passage, into: Float32Array, firstRow: number) => void {
  const [sums, squares] = [new Float64Array(width), new Float64Array(width)];
  for (const values of fit.map(of)) {
    for (let at = 0; at < values.length; ) {
      for (let i = 0; i < width; i++, at++) {
        sums[i] += values[at];
        squares[i] += values[at] * values[at];
      }
    }
  }
  const frames = framesOf(fit);
  const means = sums.map((sum) => sum / frames);
  const scales = squares.map((sum, i) => 1 / Math.sqrt(Math.max(0, sum / frames - means[i] ** 2) + 1e-10));
  return (passage, into, firstRow) => {
    const [values, shift] = [of(passage), firstRow * width];
    for (let at = 0; at < values.length; ) {
      for (let i = 0; i < width; i++, at++) into[shift + at] = (values[at] - means[i]) * scales[i];
    }
  };
}

export interface Fitting {
  width: number;
  /** How often each class is the answer. */
  counts: ArrayLike<number>;
  updates: number;
  /** For inputs of width 1. Each weight's step adds to a logit, so wider inputs get less. */
  learningRate: number;
  loss(head: Affine, update: number): Tensor;
}

/**
 * Fits a linear layer by Adam and hands it to `use`. It starts as the best guess of a model that hears nothing, which
 * a few hundred steps of the bias would not reach, and so needs no random weights.
 */
export async function withFittedHead<T>(
  { width, counts, updates, learningRate, loss }: Fitting,
  context: Monitor & { engine: Engine },
  use: (head: Affine) => T,
): Promise<T> {
  const { engine } = context;
  const {
    model: head,
    specs,
    parameters,
  } = instantiate(engine, (weights) => weights.linear('head', width, counts.length));
  try {
    parameters.write(
      'head.bias',
      Float32Array.from(counts, (count) => Math.log(1 + count)),
    );
    for (let update = 0; update < updates; update++) {
      await stopIfAsked(context);
      engine.scope(() => {
        parameters.zeroGradients();
        engine.differentiate(() => ({ loss: loss(head, update) }));
        parameters.adamStep({
          steps: new Map(specs.map(({ name }) => [name, update + 1])),
          learningRate: (learningRate / Math.sqrt(width)) * (1 - update / updates),
          moments: ['mean', 'square'],
          ...{ betas: [0.9, 0.98], epsilon: 1e-8, weightDecay: 0, decoupled: true, gradientScale: 1 },
        });
      });
    }
    return use(head);
  } finally {
    parameters.dispose();
  }
}
