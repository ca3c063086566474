// The linear phone probe: logistic regression from one frame to its phone.

import { bestClasses } from '../../decode/greedy.js';
import type { Affine, Tensor } from '../../engine/layers.js';
import { indicesBelow } from '../../support/collections.js';
import { Random } from '../../support/random.js';
import { framesOf } from '../clips.js';
import { rateInterval, rateOf, type Share } from '../resampling.js';
import { divideByVoice, scaledWriter, withFittedHead } from './head.js';
import type { Passage } from './passages.js';
import type { Measurements, Probe } from './probe.js';

const FITTING = { updates: 400, learningRate: 0.15 };
const BATCH_FRAMES = 512;
const UNALIGNED = -1;

/** `passages` have their phones. */
export function phoneProbe(passages: readonly Passage[], seed: number): Probe {
  const { fit, test, about } = divideByVoice(passages, seed);
  const names = [...new Set(passages.flatMap(({ phones = [] }) => phones.map(({ phone }) => phone)))].sort();
  const classes = new Map(names.map((name, id) => [name, id]));
  return {
    passages,
    about: { phoneAccuracy: `frame accuracy among ${names.length} phones, ${about}.` },
    identity: [seed, passages.map(({ phones, speaker }) => [phones, speaker])],
    async score(features, context): Promise<Measurements> {
      const { engine } = context;
      const { width } = features;
      const write = scaledWriter(fit, features);
      const [values, labels] = [new Float32Array(framesOf(fit) * width), new Int32Array(framesOf(fit))];
      let row = 0;
      for (const passage of fit) {
        write(passage, values, row);
        labels.set(frameLabels(passage, classes), row);
        row += passage.frames;
      }
      const rows = Int32Array.from(indicesBelow(row)).filter((frame) => labels[frame] !== UNALIGNED);
      const random = new Random(seed, 'phone probe');

      const counts = new Int32Array(names.length);
      for (const frame of rows) counts[labels[frame]]++;
      const inputs = engine.scope(() => engine.upload(values, [1, row, width]));
      const loss = (head: Affine): Tensor => {
        const batch = random.shuffle(rows, BATCH_FRAMES).slice(0, BATCH_FRAMES);
        const targets = batch.map((frame) => labels[frame]);
        const logits = engine.linear(engine.selectFrames(inputs, batch), head);
        return engine.sum(engine.crossEntropy(logits, engine.upload(targets, [targets.length])));
      };
      const correctIn = (passage: Passage, head: Affine): Share => {
        const frames = new Float32Array(passage.frames * width);
        write(passage, frames, 0);
        const logits = engine.scope(() =>
          engine.read(engine.linear(engine.upload(frames, [passage.frames, width]), head)),
        );
        const [heard, spoken] = [bestClasses(logits, names.length), frameLabels(passage, classes)];
        return {
          name: passage.name,
          count: spoken.filter((phone, frame) => phone === heard[frame]).length,
          total: spoken.filter((phone) => phone !== UNALIGNED).length,
        };
      };
      try {
        const perUtterance = await withFittedHead({ ...FITTING, width, counts, loss }, context, (head) =>
          test.map((passage) => correctIn(passage, head)),
        );
        return { phoneAccuracy: { value: rateOf(perUtterance), interval: rateInterval(perUtterance), perUtterance } };
      } finally {
        engine.dispose(inputs);
      }
    },
  };
}

/** The phone at the middle of each frame, which is in the second of its two 10 ms steps. */
function frameLabels({ frames, phones = [] }: Passage, classes: ReadonlyMap<string, number>): Int32Array {
  const labels = new Int32Array(frames).fill(UNALIGNED);
  for (const { phone, start, end } of phones) labels.fill(classes.get(phone) as number, start >> 1, end >> 1);
  return labels;
}
