import fs from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { ofLayers, ofRecognition, ofSeveral } from '../../src/cli/scores.js';
import { errorStatistics, RECOGNITION_SCORES } from '../../src/evaluate/error-statistics.js';
import type { Evaluation } from '../../src/evaluate/evaluation.js';
import { MetricsLog } from '../../src/formats/metrics-log.js';
import { writeReport } from '../../src/library/evaluate.js';
import { layout } from '../../src/support/layout.js';
import { scratch } from '../support/helpers.js';

const units = (pnmi?: number) => ({ clusters: 10, used: 9, perplexity: 8, pnmi });
const evaluation = (changes: Partial<Evaluation>) => ({
  iteration: 1,
  utterances: 3,
  seconds: 9,
  layers: [],
  ...changes,
});
const layersOf = (...pnmis: (number | undefined)[]) => pnmis.map((pnmi, layer) => ({ layer, ...units(pnmi) }));
const probe = (bestLayer: number, ...values: number[]) => ({
  ...{ about: 'on a little.', mfcc: { value: 0.9 }, bestLayer },
  layers: values.map((value, layer) => ({ layer, value })),
});

test('"(best)" marks the best layer, or says why not', () => {
  const text = (changes: Partial<Evaluation>) => ofLayers(evaluation(changes)).text;
  expect(text({ layers: layersOf(0.2, 0.5, 0.3), bestLayer: 1 })).toMatch(/layer 1 \(best\).*goes by PNMI.$/s);
  expect(text({ layers: layersOf(0.6, 0.5, 0.3), bestLayer: 1, labels: units(0.7) })).toMatch(
    /Layer 0 scores better, but labels cannot come from it.\nThe labels score better/,
  );
  expect(text({ layers: layersOf(undefined, undefined) })).toMatch(/layer 1 +9.*No layer is marked best/s);
  expect(text({ probes: { ctcCer: probe(0, 0.1, 0.5, 0.3) } })).toMatch(
    /MFCC +90.0%\nlayer 0 +\*10.0%\nlayer 1 +50.0%\nlayer 2 \(best\) +30.0%.*Layer 0 scores better/s,
  );
});

test('the CSV of layers has a row for each, with unrounded numbers', () => {
  const { csv } = ofLayers(
    evaluation({ layers: layersOf(0.123456, 0.5), bestLayer: 1, probes: { abxAcross: probe(1, 0.2, 0.1) } }),
  );
  expect(csv.split('\n')).toEqual([
    'features,layer,clusters_used,clusters,perplexity,pnmi,abx_across',
    'MFCC,,,,,,0.9',
    'layer 0,0,9,10,8,0.123456,0.2',
    'layer 1,1,9,10,8,0.5,0.1',
  ]);
});

/** Twenty utterances of four words, each heard so. */
function heard(hypothesis: string) {
  const pairs = Array.from({ length: 20 }, (_, i) => ({ name: `${i}`, reference: 'a b c d', hypothesis }));
  return { model: 'm', leftOut: 0, ...errorStatistics(pairs) };
}

test('several models make one table, with a paired test against the first', () => {
  const names = ['first', 'second, "the better"', 'same'];
  const { text, csv } = ofSeveral(
    new Map(['a x c', 'a b c', 'a x c'].map((words, i) => [names[i], ofRecognition(heard(words))])),
  );
  expect(text).toMatch(
    /WER +second, "the better" +25.00% +25.00 to 25.00% +0 +20 +0 +-25.00 \(-25.00 to -25.00\) +<0.001/,
  );
  expect(parse(csv, { columns: true, cast: true }).slice(0, 3)).toMatchObject([
    { measure: 'WER', model: names[0], score: 0.5, substitutions: 20, deletions: 20, p: '' },
    { measure: 'WER', model: names[1], score: 0.25, difference: -0.25, p: 1 / 2001 },
    { measure: 'WER', model: names[2], difference: 0, p: 1 },
  ]);
});

test('columns line up on a terminal in any script', () => {
  const { text } = ofSeveral(
    new Map(['日本語', 'e\u0301te\u0301', 'abcdef'].map((name) => [name, ofRecognition(heard('a'))])),
  );
  const names = text.match(/(?<=^WER +)\S+ +(?=75)/gm);
  expect(names).toEqual(['日本語  ', 'e\u0301te\u0301     ', 'abcdef  ']);
});

test('a page lays experiments over each other, and compares their error rates', async () => {
  const expDirs = ['a x c', 'a b c'].map((words, i) => {
    const expDir = join(scratch(), `<exp ${i}>`);
    const log = new MetricsLog(layout.run(expDir, 1), 0);
    for (const step of [100, 200]) log.append({ step, split: 'valid', masked_loss: 4 - i, label_entropy: 4.5 });
    log.close();
    RECOGNITION_SCORES.write(expDir, { ...heard(words), set: '/data/test-clean', system: 'step-200' });
    return expDir;
  });
  const path = await writeReport({ expDir: expDirs[0], compareWith: [expDirs[1]] });
  expect(path).toBe(join(expDirs[0], 'comparison.html'));
  const page = fs.readFileSync(path, 'utf8');
  expect(page).not.toContain('<exp');
  expect(page).toMatch(/test-clean.*-25.00 .*Masked loss.*tint-0.*exp 0.*<b>4<\/b>.*tint-1.*exp 1.*<b>3<\/b>/s);
  expect(fs.readFileSync(await writeReport({ expDir: expDirs[1] }), 'utf8')).toMatch(
    /Error rates.*test-clean.*25.00%/s,
  );
});
