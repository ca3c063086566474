// What each part of the fast recipe gives: short runs of `tiny`, each with one part more than the one before.
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { evaluateUnits, type PretrainOptions, pretrain } from '../dist/index.js';
import { packagePath } from '../dist/support/package.js';
import { scratchFolder, speechCommand } from './speech.js';

const PARTS: [title: string, options: PretrainOptions][] = [
  ["The paper's recipe", {}],
  ['`--front-end mel`', { frontEnd: 'mel' }],
  ['`--head linear --mfcc-variance-norm`', { head: 'linear', mfccVarianceNorm: true }],
  ['`--optimizer muon --learning-rate 2e-3`', { optimizer: 'muon', learningRate: 2e-3 }],
  ['`--mask-length 3 --mask-prob 0.65`', { maskLength: 3, maskProb: 0.65 }],
  ['`--warp 0.25 --mix-prob 0.5`', { warp: 0.25, mixProb: 0.5 }],
  ['`--unmasked-weight 1`', { unmaskedWeight: 1 }],
];

const { rootPath, phones, updates, jobs } = speechCommand('recipe')
  .option(
    '--phones <path>',
    "alignments of the corpus's dev split",
    packagePath('../shared/data/phones/dev-clean.phones.jsonl'),
  )
  .option('--updates <n>', 'of 16 s, in each run', Number, 1000)
  .option('--jobs <n>', 'runs at once, each on one thread', Number, availableParallelism())
  .parse()
  .opts<{ rootPath: string; phones: string; updates: number; jobs: number }>();

const folder = scratchFolder();

async function rowOf(i: number): Promise<string> {
  const common = { expDir: join(folder, `${i}`), threads: 1 };
  const parts = Object.assign({}, ...PARTS.slice(0, i + 1).map(([, options]) => options));
  await pretrain({ ...common, rootPath, modelName: 'tiny', maxUpdates: updates, validInterval: updates, ...parts });
  const { layers, probes } = await evaluateUnits({ ...common, phones, numClasses: 100, measures: ['units', 'phones'] });
  const pnmi = Math.max(...layers.slice(1).map((layer) => layer.pnmi ?? 0));
  const accuracy = Math.max(...(probes?.phoneAccuracy?.layers ?? []).map(({ value }) => value));
  const row = `| ${i > 0 ? '+ ' : ''}${PARTS[i][0]} | ${pnmi.toFixed(3)} | ${(100 * accuracy).toFixed(1)}% |`;
  console.error(row);
  return row;
}

const rows: string[] = [];
const waiting = PARTS.keys();
await Promise.all(
  Array.from({ length: jobs }, async () => {
    for (const i of waiting) rows[i] = await rowOf(i);
  }),
);
console.log(['| | PNMI | Phone probe |', '|---|---|---|', ...rows].join('\n'));
