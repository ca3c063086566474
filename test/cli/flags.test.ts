// From the words of a command line to the options of a library call.
import { expect, test, vi } from 'vitest';
import { commandOf } from '../../src/cli/command.js';
import { program } from '../../src/cli/main.js';
import { EVALUATE_SETTINGS } from '../../src/settings/evaluate.js';
import { EXPORT_SETTINGS } from '../../src/settings/export.js';
import { EXTRACT_SETTINGS, LANGUAGE_MODEL_SETTINGS, TRANSCRIBE_SETTINGS } from '../../src/settings/inference.js';
import { PRETRAIN_SETTINGS } from '../../src/settings/pretrain.js';
import { UsageError } from '../../src/support/errors.js';

async function parse(table, words: string) {
  const [work, write] = [vi.fn(), vi.spyOn(process.stderr, 'write').mockReturnValue(true)];
  const command = commandOf({ name: 'test', description: '', table, examples: [], work, finish: () => {} });
  await command.parseAsync(words.split(' '), { from: 'user' });
  const said = write.mock.calls.join('');
  write.mockRestore();
  return { options: work.mock.calls[0][0], said };
}

// biome-ignore format: a table
test.for([
  ['--checkpoint m --segments none --tier none a.wav 1', TRANSCRIBE_SETTINGS, { checkpoint: 'm', segments: null, tier: null, audio: ['a.wav', '1'] }],
  ['--checkpoint m --hotwords a,none --hotwords c --lm l --word-score -1 --tier x --tier y a', TRANSCRIBE_SETTINGS, { checkpoint: 'm', hotwords: ['a', 'none', 'c'], lm: 'l', wordScore: -1, tier: ['x', 'y'], audio: ['a'] }],
  ['--checkpoint m --output o --layer-index 6,9 --rank-timeout 2m a', EXTRACT_SETTINGS, { checkpoint: 'm', output: 'o', layerIndex: [6, 9], rankTimeout: 120, audio: ['a'] }],
  ['--checkpoint m --output o --layer-index all --no-normalize a', EXTRACT_SETTINGS, { checkpoint: 'm', output: 'o', layerIndex: 'all', normalize: false, audio: ['a'] }],
  ['--checkpoint m --output o --no-head --debug', EXPORT_SETTINGS, { checkpoint: 'm', output: 'o', head: false, mask: true }],
  ['--transcripts --measures ABX,ctc --measures units', EVALUATE_SETTINGS, { transcripts: true, measures: ['abx', 'ctc', 'units'] }],
  ['--text a b --output o --text c', LANGUAGE_MODEL_SETTINGS, { text: ['a', 'b', 'c'], output: 'o' }],
  ['--root-path a --root-path b --num-classes 8,5 --seed 1 --seed 1', PRETRAIN_SETTINGS, { rootPath: ['a', 'b'], numClasses: '8,5', seed: 1 }],
])('%s', async ([words, table, options]) => {
  expect(await parse(table, words)).toEqual({ options, said: '' });
});

test('of a flag given twice the later holds, with a warning', async () => {
  const { options, said } = await parse(PRETRAIN_SETTINGS, '--seed 5 --seed=2 --seed 3 --pad --no-pad');
  expect(options).toEqual({ seed: 3, pad: false });
  expect(said).toMatch(/--seed 5 is ignored, since --seed 2 comes.*\n.*--seed 2 is.*--seed 3.*\n.*--pad is.*--no-pad/);
});

test.each([
  ['transcribe a.wav', '--checkpoint is needed. It is an experiment'],
  ['transcribe --checkpoint m --format str a.wav', 'Did you mean srt?'],
  ['transcribe --checkpoint m --beam-size 0 a.wav', '--beam-size cannot be 0. It must be a whole number from 1'],
  ['extract --checkpoint m --output o --layer-index 6,x a.wav', '--layer-index cannot be 6,x'],
  ['export --checkpoint m --output=', "--output cannot be ''"],
  ['align --checkpoint m --min-confidence 0 a.wav', '--min-confidence needs --segments-output'],
  ['evaluate --transcripts --tune-lm', '--tune-lm needs --lm'],
  ['evaluate --units u', '--units needs --phones'],
  ['evaluate --json --csv', 'Give one of them'],
  ['evaluate --units u --phones p --exp-dir e', '--exp-dir does not apply to --units'],
  ['evaluate --labelled --lm l', '--lm does not apply to a classifier'],
  ['evaluate --transcripts --seed 0', "--seed is for the layers' scores"],
  ['evaluate --phones p --overwrite', "--overwrite is for a fine-tuned model's error rates"],
  ['evaluate --labels-only --checkpoint m', "--checkpoint is for a model's layers"],
  ['evaluate --checkpoint a --checkpoint b --transcripts --output o', '--output is for one model'],
])('%s is refused', async (words, message) => {
  const failure = program().parseAsync(words.split(' '), { from: 'user' });
  await expect(failure).rejects.toThrow(message);
  await expect(failure).rejects.toBeInstanceOf(UsageError);
});
