import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scoreRecognition } from '../../src/pipeline/inference/transcribe-score.js';
import { readLines } from '../../src/support/text.js';
import { put } from '../audio/support.js';
import { releasedModel } from '../checkpoints/released.js';
import { testContext } from '../support/engines.js';
import { referencePython, scratch } from '../support/helpers.js';
import { askReference, shortSpeech } from './support.js';

test("wav2vec2-base-960h writes what transformers writes, and its errors are jiwer's", async (test) => {
  const name = 'facebook/wav2vec2-base-960h';
  const [python, context] = [referencePython(test), await testContext()];
  const { files, references: right } = await shortSpeech(test, 'dev-clean', 4);
  const checkpoint = await releasedModel(test, name, context);
  // The model makes too few errors for a count of them to show anything, so two transcripts are spoilt.
  const references = [right[1], `${right[1]} AND MORE`, ...right.slice(2)];
  const transcripts = put(join(scratch(), 'set.tsv'), files.map((file, i) => `${file}\t${references[i]}\n`).join(''));
  const output = join(scratch(), 'heard.tsv');

  const scores = await scoreRecognition({ checkpoint, normalize: true, transcripts, output }, context);
  const job = { task: 'transcribe', model: name, files, references };
  const [{ texts, wer, cer }] = await askReference(python, [job]);
  expect([...readLines(output)].slice(1).map(({ text }) => text.split('\t')[2])).toEqual(texts);
  expect(scores).toMatchObject({ wer, cer });
  expect(wer).toBeGreaterThan(0);
});
