// What a run does for a GPU, on the CPU with a card's name and memory.
import { afterEach, expect, test, vi } from 'vitest';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { MODEL_SIZES } from '../../src/model/config.js';
import { chain } from '../../src/pipeline/pretrain/chain.js';
import { callOf } from '../../src/pipeline/pretrain/plan.js';
import { PRETRAIN_SETTINGS } from '../../src/settings/pretrain.js';
import { readRequest } from '../../src/settings/request.js';
import { forwardFlops } from '../../src/train/capacity.js';
import { MaskedPrediction } from '../../src/train/tasks/masked-prediction.js';
import { Totals } from '../../src/train/totals.js';
import { testEngine } from '../support/engines.js';
import { recorder, scratch } from '../support/helpers.js';
import { records, smallCorpus } from '../support/runs.js';

afterEach(() => vi.restoreAllMocks());

const QUICK = { modelName: 'tiny', numClasses: 8, windowSeconds: 1, secondsPerBatch: 2, maxUpdates: 3, logInterval: 1 };

async function train(options = {}, card = undefined) {
  const [monitor, expDir] = [recorder(), scratch()];
  const context = { ...monitor, card, ranks: SINGLE_RANK, engine: await testEngine(options) };
  const request = readRequest(PRETRAIN_SETTINGS, { ...QUICK, rootPath: smallCorpus(4), expDir, ...options }, 1);
  return { ...(await chain({ ...callOf(request), command: [] }, context)), events: monitor.events };
}

test('the next batch is ready before an update is read back, and a skipped update neither loses nor repeats it', async () => {
  const [{ pieces }, { read }] = [MaskedPrediction.prototype, Totals.prototype];
  const steps = [];
  vi.spyOn(MaskedPrediction.prototype, 'pieces').mockImplementation(function (batch, size) {
    const number = steps.filter((step) => step.startsWith('mask')).length;
    steps.push(`mask ${number}`);
    return pieces.call(this, batch, size).map((piece) => () => {
      steps.push(`compute ${number}`);
      return piece();
    });
  });
  vi.spyOn(Totals.prototype, 'read').mockImplementation(async function (...values) {
    const totals = await read.apply(this, values);
    return steps.push('read') === 7 ? { ...totals, last: Number.NaN } : totals;
  });
  const { expDir } = await train();
  const updates = [0, 1, 2, 3].flatMap((n) => [`compute ${n}`, `mask ${n + 1}`, 'read']);
  expect(steps.slice(0, 13)).toEqual(['mask 0', ...updates]);
  expect(records(expDir).map((record) => record.skipped_updates)).toEqual([0, 1, 1]);
  expect(records(expDir)[0]).not.toHaveProperty('peak_share');
});

test("a run logs its share of the card's peak", async () => {
  const { expDir, events } = await train({ precision: 'bf16' }, { name: 'NVIDIA A100-SXM4-40GB', memoryBytes: 40e9 });
  const { extractor, transformer } = forwardFlops(MODEL_SIZES.tiny.encoder, 1);
  for (const { peak_share, audio_per_second } of records(expDir)) {
    expect((peak_share * 312e12) / (3 * (extractor + transformer) * audio_per_second)).toBeCloseTo(1, 3);
  }
  expect(events.some(({ status }) => /audio s\/s, [\d.]+% of peak$/.test(status))).toBe(true);
});
