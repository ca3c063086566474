// A ~ that no shell has expanded.
import fs from 'node:fs';
import { join, resolve } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { cacheFolder } from '../../src/engine/torch/setup/installation.js';
import { listAudio } from '../../src/pipeline/inference/audio-inputs.js';
import { COMMAND_LINE, checkOptions } from '../../src/settings/check.js';
import { readConfigFile } from '../../src/settings/config-file.js';
import { EVALUATE_SETTINGS } from '../../src/settings/evaluate.js';
import { PRETRAIN_SETTINGS } from '../../src/settings/pretrain.js';
import { put, wavBytes } from '../audio/support.js';
import { recorder, scratch } from '../support/helpers.js';

const home = scratch();
beforeEach(() => void vi.stubEnv('HOME', home));
afterEach(() => void vi.unstubAllEnvs());

test.each([
  ['HUBERT_PRETRAIN_CACHE', '~/c', 'c'],
  ['HUBERT_PRETRAIN_CACHE', '$HOME/c', 'c'],
  ['XDG_CACHE_HOME', '~/c', 'c/hubert-pretrain'],
  ['XDG_CACHE_HOME', '', '.cache/hubert-pretrain'],
])('%s=%s', (variable, value, folder) => {
  vi.stubEnv('HUBERT_PRETRAIN_CACHE', undefined).stubEnv(variable, value);
  expect(cacheFolder()).toBe(join(home, folder));
});

test('in a config file, unless an experiment already lies in a folder called ~', () => {
  const folder = scratch();
  const config = put(join(folder, 'run.toml'), 'exp-dir = "~/exp"\nroot-path = "~audio"\n');
  const settings = () => readConfigFile(PRETRAIN_SETTINGS, config).all;
  expect(settings()).toEqual({ expDir: join(home, 'exp'), rootPath: join(folder, '~audio') });
  fs.mkdirSync(join(folder, '~/exp'), { recursive: true });
  expect(settings().expDir).toBe(join(folder, '~/exp'));
});

test('after the = of a flag', () => {
  const flags = { checkpoint: ['~/a', 'b'], output: '~/heard.tsv', labelColumn: '~' };
  const expected = { checkpoint: [join(home, 'a'), 'b'], output: join(home, 'heard.tsv'), labelColumn: '~' };
  expect(checkOptions(EVALUATE_SETTINGS, flags, COMMAND_LINE).all).toEqual(expected);
});

test('in the rows of a table', async () => {
  const audio = put(join(home, 'clips/a.wav'), wavBytes(new Float32Array(16_000)));
  const table = put(join(scratch(), 'all.tsv'), 'path\ttext\n~/clips/a.wav\tyes\n');
  const segments = put(join(scratch(), 'cuts.csv'), '~/clips/a.wav,0,0.5\n');
  const { inputs } = await listAudio([table], recorder(), { segments });
  expect(inputs.map(({ file, segment }) => [resolve(file), segment])).toEqual([[audio, { start: 0, end: 8000 }]]);
});
