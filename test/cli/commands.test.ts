// The main command and its stages, as a user calls them.
import fs from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { packagePath, packageVersion } from '../../src/support/package.js';
import { scratch } from '../support/helpers.js';
import {
  allWeights,
  expectRefusal,
  lastCheckpoint,
  NARROW,
  quickFlags,
  records,
  run,
  smallCorpus,
  steps,
  storedJson,
  succeed,
} from '../support/runs.js';

let root: string;
beforeAll(() => {
  root = smallCorpus();
});

test('the stages one by one, through the scripts, come to what the one command makes', async () => {
  const [staged, whole] = [scratch(), scratch()];
  const script = (name) => ({ command: [process.execPath, packagePath(`scripts/${name}`)] });
  const training = ['--max-updates', '3', '--num-classes', '8,5', '--iterations', '2'];
  await succeed(['--dataset', 'librispeech', '--root-path', root, '--exp-dir', staged], script('prepare-manifests'));
  await succeed(['--exp-dir', staged, '--num-classes', '8'], script('prepare-labels'));
  await succeed(quickFlags(root, staged, '--max-updates', 3));
  const second = [
    'label',
    '--exp-dir',
    staged,
    '--feature-type',
    'hubert',
    '--checkpoint',
    staged,
    '--num-classes',
    '5',
  ];
  expect((await succeed(second)).stdout).toMatch(/iteration-2\/labels\n$/);
  expect((await succeed(['--exp-dir', staged])).stderr).toMatch('Iteration 1 is finished');

  const { stdout } = await succeed(quickFlags(root, whole, ...training));
  expect(stdout).toMatch(/Iteration 1 .*step-3.*\nIteration 2 .*step-3.*\nReport .*report.html\n$/);
  expect(allWeights(lastCheckpoint(staged, 2))).toEqual(allWeights(lastCheckpoint(whole, 2)));
  expectRefusal(await run(['--exp-dir', whole, '--num-classes', '9']), 2, '--num-classes from 8 to 9');
  await succeed(['--exp-dir', whole]);

  const log = fs.readFileSync(join(whole, 'logs/rank-0.log'), 'utf8').split('\n').slice(0, 7).join('\n');
  for (const part of [
    'Command: hubert-pretrain --root-path',
    'seed=1337',
    `hubert-pretrain ${packageVersion()}`,
    'of memory',
    '720,416 parameters',
  ]) {
    expect(log).toContain(part);
  }
  const names =
    'loss masked_loss unmasked_loss feature_penalty masked_accuracy unmasked_accuracy lr grad_norm data_seconds compute_seconds audio_per_second';
  for (const name of names.split(' ')) expect(records(whole)[0][name], name).toBeTypeOf('number');
});

test('a folder prepared for fairseq trains on its own labels, and both folders can then be moved', async () => {
  const [made, home] = [scratch(), scratch()];
  await succeed(quickFlags(root, made, '--max-updates', 2));
  const [prepared, exp] = [join(home, 'before/prepared'), join(home, 'before/exp')];
  fs.mkdirSync(prepared, { recursive: true });
  for (const split of ['train', 'valid']) {
    fs.copyFileSync(join(made, `manifests/${split}.tsv`), join(prepared, `${split}.tsv`));
    fs.copyFileSync(join(made, `iteration-1/labels/${split}.km`), join(prepared, `${split}.km`));
  }
  const flags = quickFlags(prepared, exp, '--max-updates', 2, '--stop-after', 'label');
  flags.splice(flags.indexOf('--num-classes'), 2);
  expect((await succeed(flags)).stderr).toMatch('8 classes of the labels that came with the corpus');
  fs.renameSync(join(home, 'before'), join(home, 'after'));
  await succeed(['--exp-dir', 'exp'], { cwd: join(home, 'after') });
  expect(allWeights(lastCheckpoint(join(home, 'after/exp')))).toEqual(allWeights(lastCheckpoint(made)));
});

test("`label` leaves a later recipe its iterations, and labels made anew must be the checkpoints' own", async () => {
  const exp = scratch();
  await succeed(['manifest', '--root-path', root, '--exp-dir', exp]);
  await succeed(['label', '--exp-dir', exp, '--num-classes', '8', '--threads', '1']);
  expectRefusal(await run(['label', '--exp-dir', exp, '--iteration', '2']), 2, 'iteration-1 has no checkpoint');
  expect(storedJson(join(exp, 'iteration-1/config.json')).given.flags.all).not.toHaveProperty('iterations');

  await succeed(quickFlags(root, exp, '--max-updates', 2, '--checkpoint-interval', 1));
  fs.rmSync(lastCheckpoint(exp), { recursive: true });
  const description = join(lastCheckpoint(exp), 'config.json');
  const { head, ...rest } = storedJson(description);
  fs.writeFileSync(description, JSON.stringify({ ...rest, head: { ...head, codebook: 'earlier' } }));
  expectRefusal(await run(['--exp-dir', exp]), 1, 'were trained on other labels');
});

test('a dry run forecasts, and leaves no setting or checkpoint', async () => {
  // Each iteration is timed for 200 batches.
  const least = ['--window-seconds', 0.25, '--seconds-per-batch', 0.25];
  const exp = scratch();
  const { stdout } = await succeed(
    quickFlags(root, exp, '--dry-run', '--iterations', 2, '--seconds-per-update', 20, ...least),
  );
  expect(stdout).toMatch(
    /Iteration 2 +[\d.]+ s an update.*\n +Time .* of labelling\n +Memory .*B.*\n +Disk +up to 5\d\.\d MB/,
  );
  expect(fs.readdirSync(exp).sort()).toEqual(['logs', 'manifests']);
});

test('the demo measures PNMI as it trains, picks the best layer, and exports once', async () => {
  const exp = scratch();
  const flags =
    `--dataset demo --iterations 2 --max-updates 2 --num-classes 10 --layer-index auto --pnmi-interval 2,0`.split(' ');
  flags.push(...NARROW, '--front-end', 'mel', '--seconds-per-batch', '4');
  const { stderr } = await succeed([...flags, '--exp-dir', exp]);
  expect(stderr).toMatch(/synthetic/);
  const best = Number(/Layer (\d) has the highest PNMI/.exec(stderr)?.[1]);
  expect(storedJson(join(exp, 'iteration-2/labels/labels.json')).origin.layer).toBe(best);
  expect(records(exp, 'valid')[0].pnmi).toBeGreaterThan(0);
  expect(steps(exp, 2)).toEqual([2]);
  const again = await succeed(['--exp-dir', exp]);
  expect(again.stdout).toMatch(/Export .*model.onnx/);
  expect(again.stderr).not.toMatch('Exporting');
});

test.each([
  [['--max-update', '5'], /unknown option.*\n.*--max-updates/],
  [['--exp-dir', 'mine', 'finetune'], 'Put --exp-dir after finetune'],
  [['lable'], 'Did you mean label?'],
  [['--model-name', 'bse'], 'Did you mean base?'],
  [['--gpus', '2', '--ranks', '2'], 'Give one of them'],
  [['--ranks', '2', '--device', 'cuda'], 'Use --gpus'],
  [['--config', 'absent.toml'], /absent.toml: it does not exist/],
])('%j is a wrong call, and nothing is written', async (args, message) => {
  const cwd = scratch();
  expectRefusal(await run(args, { cwd }), 2, message);
  expect(fs.readdirSync(cwd)).toEqual([]);
});
