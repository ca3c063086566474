// What a run does for a GPU, on the CPU with a card's name and memory.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { forecastRows } from '../../src/cli/forecast.js';
import { SINGLE_RANK } from '../../src/engine/ranks.js';
import { MODEL_SIZES } from '../../src/model/config.js';
import { runFinetuning } from '../../src/pipeline/finetune/stage.js';
import { chain } from '../../src/pipeline/pretrain/chain.js';
import { callOf } from '../../src/pipeline/pretrain/plan.js';
import { FINETUNE_SETTINGS } from '../../src/settings/finetune.js';
import { readPretrainRequest } from '../../src/settings/pretrain-request.js';
import { readRequest } from '../../src/settings/request.js';
import { forwardFlops } from '../../src/train/capacity.js';
import { MaskedPrediction } from '../../src/train/tasks/masked-prediction.js';
import { sungCorpus } from '../finetune/support.js';
import { failingAbove, testEngine } from '../support/engines.js';
import { recorder, scratch } from '../support/helpers.js';
import { allWeights, lastCheckpoint, records, smallCorpus, storedJson } from '../support/runs.js';

afterEach(() => vi.restoreAllMocks());

const QUICK = { modelName: 'tiny', numClasses: 8, windowSeconds: 1, secondsPerBatch: 2, maxUpdates: 3, logInterval: 1 };
const rootPath = smallCorpus(4);

async function train(options = {}, card = undefined, engine = undefined) {
  const [monitor, expDir] = [recorder(), scratch()];
  const context = { ...monitor, card, ranks: SINGLE_RANK, engine: engine ?? (await testEngine(options)) };
  const request = readPretrainRequest({ ...QUICK, rootPath, expDir, ...options });
  return {
    ...(await chain({ ...callOf(request), command: [], startedAt: Date.now() }, context)),
    events: monitor.events,
  };
}

const warningsIn = (events) => events.filter(({ type }) => type === 'warning').map(({ message }) => message);

test('a skipped update neither loses nor repeats a batch, however seldom the host hears of it', async () => {
  const { prepare } = MaskedPrediction.prototype;
  const cursorOf = (expDir) => storedJson(join(lastCheckpoint(expDir), 'state.json')).cursor;
  const fourBatchesOn = cursorOf((await train({ maxUpdates: 4 })).expDir);
  vi.spyOn(MaskedPrediction.prototype, 'prepare').mockImplementation(function (batch, size) {
    const { epoch, index } = batch.plan.cursor;
    if (epoch === 0 && index === 1) batch.waveforms.fill(Number.NaN);
    return prepare.call(this, batch, size);
  });
  const run = async (logInterval) => {
    const { expDir, events } = await train({ logInterval });
    expect(cursorOf(expDir)).toEqual(fourBatchesOn);
    expect(warningsIn(events)).toEqual([expect.stringMatching('its loss was not finite')]);
    return expDir;
  };
  const [often, seldom] = [await run(1), await run(3)];
  expect(records(often).map((record) => record.skipped_updates)).toEqual([0, 1, 1]);
  expect(records(seldom)).toMatchObject([{ step: 3, skipped_updates: 1 }]);
  expect(allWeights(lastCheckpoint(seldom))).toEqual(allWeights(lastCheckpoint(often)));
  for (const name of ['peak_share', 'late_share']) expect(records(often)[0]).not.toHaveProperty(name);
});

test("the host's work on a batch is logged as such, and a card that waits for it raises the alarm", async () => {
  const { prepare } = MaskedPrediction.prototype;
  const [now, clock] = [performance.now.bind(performance), { ahead: 0 }];
  vi.spyOn(performance, 'now').mockImplementation(() => now() + clock.ahead);
  vi.spyOn(MaskedPrediction.prototype, 'prepare').mockImplementation(function (...values) {
    clock.ahead += 5000;
    return prepare.apply(this, values);
  });
  // A CPU has always finished, as a starved card has.
  const { expDir, events } = await train({ maxUpdates: 6, logInterval: 2 }, { name: 'a card', memoryBytes: 0 });
  expect(records(expDir).map((record) => [record.data_seconds >= 5, record.late_share])).toEqual(
    Array(3).fill([true, 0.5]),
  );
  expect(events.some(({ message }) => /Training waits for audio/.test(message))).toBe(true);
});

test("a run logs its share of the card's peak", async () => {
  const { expDir, events } = await train({ precision: 'bf16' }, { name: 'NVIDIA A100-SXM4-40GB', memoryBytes: 40e9 });
  const { extractor, transformer } = forwardFlops(MODEL_SIZES.tiny.encoder, 1);
  for (const { peak_share, audio_per_second } of records(expDir)) {
    expect((peak_share * 312e12) / (3 * (extractor + transformer) * audio_per_second)).toBeCloseTo(1, 3);
  }
  expect(events.some(({ status }) => /audio s\/s, [\d.]+% of peak$/.test(status))).toBe(true);
});

/** Beside what is reserved and the weights, it has room for so many seconds of tiny in float32. */
const cardFor = (seconds) => ({ name: 'small', memoryBytes: (2e9 + 22 * 0.72e6 + seconds * 4.6e6) / 0.9 });
const SMALL_CARD = cardFor(1.5);

test("pieces are as large as the card's memory allows, unless their size is given", async () => {
  // A batch has two rows of a second, and the engine has memory for one.
  const runsOut = async (card, options = {}) => {
    const { events } = await train({ maxUpdates: 1, ...options }, card, failingAbove(await testEngine(), 1));
    return warningsIn(events).some((message) => /pieces of 1 s/.test(message));
  };
  expect(await runsOut(SMALL_CARD)).toBe(false);
  expect(await runsOut(cardFor(2.5))).toBe(true);
  expect(await runsOut(SMALL_CARD, { secondsPerPiece: 2 })).toBe(true);
});

test('a dry run of fine-tuning names the batch that fills the card, and stores no run', async () => {
  // A dry run times ten seconds of updates, so they pass quickly here.
  const now = performance.now.bind(performance);
  vi.spyOn(performance, 'now').mockImplementation(() => 50 * now());
  const expDir = scratch();
  const { train, valid } = sungCorpus(2);
  const options = { expDir, train, valid, checkpoint: null, modelName: 'tiny', secondsPerBatch: 1.5, dryRun: true };
  const context = { ...recorder(), card: SMALL_CARD, ranks: SINGLE_RANK, engine: await testEngine() };
  const request = readRequest(FINETUNE_SETTINGS, options, 'finetune');
  const { forecast } = await runFinetuning({ request, command: [] }, context);
  expect(forecastRows('Fine-tuning', forecast)).toContainEqual([
    '  Batch',
    expect.stringContaining('--seconds-per-batch 1 '),
  ]);
  expect(['config.json', 'checkpoints'].some((name) => existsSync(join(expDir, 'finetune', name)))).toBe(false);
});
