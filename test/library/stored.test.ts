// What a release stored must open whole in every later one. These folders are never remade.
import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { extract, finetune, pretrain } from '../../src/index.js';
import { expectClose, fixture, scratch } from '../support/helpers.js';
import { records, storedJson } from '../support/runs.js';

test.each(readdirSync(fixture('stored')))('the experiment %s opens, and continues to the same end', async (name) => {
  const home = scratch();
  cpSync(fixture(`stored/${name}`), home, { recursive: true });
  const [expDir, expected] = [join(home, 'exp'), storedJson(join(home, 'expected.json'))];
  const messages = [];
  const onProgress = (event) => event.message && messages.push(`${event.type}: ${event.message}`);

  const { iterations, report } = await pretrain({ expDir }, { onProgress });
  const tuned = await finetune({ expDir }, { onProgress });
  expect(messages.filter((text) => /damaged/.test(text))).toEqual([]);
  expect(messages).toContain('note: Iteration 2 continues from update 2.');
  expect(messages).toContain('note: Fine-tuning continues from update 2.');
  expectClose([iterations[1].validation.masked_loss, tuned.validation.loss], [expected.maskedLoss, expected.ctcLoss]);
  expect(records(expDir, 'train', 2).map(({ step }) => step)).toEqual([1, 2, 3, 4, 5, 6]);
  expect(readFileSync(report, 'utf8')).toContain('Iteration 2');

  // The stored codebook still gives the stored labels.
  const audio = ['corpus/dev', 'packed/dev'].map((folder) => join(home, folder)).filter(existsSync);
  const { files } = await extract({ checkpoint: join(expDir, 'iteration-1'), units: true, audio, output: scratch() });
  const units = files.map(({ output }) => readFileSync(output, 'utf8')).join('');
  expect(units).toBe(readFileSync(join(expDir, 'iteration-2/labels/valid.km'), 'utf8'));
});
