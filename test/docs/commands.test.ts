// Every call of hubert-pretrain in the README and the manual, run as it is written but for its size.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { writeWav } from '../../src/audio/wav-writer.js';
import { npyHeader } from '../../src/formats/npy.js';
import { finetune, pretrain } from '../../src/index.js';
import { frameCount } from '../../src/support/frames.js';
import { packagePath } from '../../src/support/package.js';
import { put } from '../audio/support.js';
import { eaf } from '../field/support.js';
import { referencePython, scratch } from '../support/helpers.js';
import { POST_NORM, PRE_NORM_CTC, sound, writeRandomModel } from '../support/models.js';
import { CLI, succeed, tune } from '../support/runs.js';

const PAGES = ['README.md', ...fs.readdirSync(packagePath('docs'), { recursive: true }).map((name) => `docs/${name}`)]
  .filter((page) => page.endsWith('.md'))
  .map((page) => ({ page, text: fs.readFileSync(packagePath(page), 'utf8') }));

function callsIn(text: string) {
  const blocks = [...text.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block]) => block.replaceAll('\\\n', ''));
  return blocks
    .flatMap((block) => block.split('\n'))
    .map((line) =>
      line
        .replace(/ +# .*/, '')
        .replaceAll("'", '')
        .trim()
        .split(/ +/),
    )
    .filter((words) => words.includes('hubert-pretrain'));
}

const home = scratch();

/** The files that the pages name: a few seconds of tunes, and models of a few thousand weights. */
beforeAll(async () => {
  const SAMPLES = 33_000;
  const folders = ['speech', 'english', 'yoruba', 'data/LibriSpeech/train-clean-100', 'data/LibriSpeech/dev-clean'];
  const names = ['1-1-0', '1-1-1', '2-1-0', '2-1-1'];
  for (const [f, folder] of folders.entries()) {
    for (const [i, name] of names.entries())
      await writeWav(join(home, folder, `${name}.wav`), [tune(4 * f + i, SAMPLES)]);
  }
  for (const [set, folder] of Object.entries({ train: 'speech', dev: 'english', test: 'yoruba' })) {
    put(join(home, `${set}.tsv`), names.map((name) => `${folder}/${name}.wav\tab ba\n`).join(''));
  }
  for (const [set, folder] of Object.entries({ moods: 'speech', 'test-moods': 'english' })) {
    put(join(home, `${set}.csv`), `path,label\n${names.map((name) => `${folder}/${name}.wav,${name[0]}\n`).join('')}`);
  }
  fs.cpSync(join(home, 'speech/1-1-0.wav'), join(home, 'talk.wav'));
  fs.cpSync(join(home, 'yoruba'), join(home, 'more-speech'), { recursive: true });
  put(join(home, 'talk.txt'), 'Ab ba.\n');
  for (const [i, name] of names.entries()) {
    await writeWav(join(home, 'recordings', `${name}.wav`), [tune(i, SAMPLES)]);
    put(join(home, 'recordings', `${name}.eaf`), eaf({ 'tx@A': [[0, 1, 'ab ba']] }));
  }
  put(join(home, 'text.txt'), 'ab ba\nba ab ab\nab\n');
  const phones = Array.from({ length: 2 * frameCount(SAMPLES) }, (_, t) => 'ABACABC'[Math.floor(t / 10) % 7]);
  put(join(home, 'phones.jsonl'), names.map((name) => `${JSON.stringify({ name, phones })}\n`).join(''));

  const encoder = { ...POST_NORM.encoder, layers: 12 };
  writeRandomModel(join(home, 'facebook/hubert-base-ls960'), { ...POST_NORM, encoder });
  writeRandomModel(join(home, 'facebook/wav2vec2-base-960h'), PRE_NORM_CTC);
  writeRandomModel(join(home, 'facebook/w2v-bert-2.0'), { ...POST_NORM, encoder: { ...encoder, layers: 24 } });
  writeRandomModel(join(home, 'always-a'), PRE_NORM_CTC, 1, 'a');
  const centroids = sound(4 * encoder.width);
  put(join(home, 'km.npy'), Buffer.concat([npyHeader(4, encoder.width), Buffer.from(centroids.buffer)]));
  const common = { expDir: join(home, 'exp'), maxUpdates: 2, threads: 1 };
  await pretrain({
    ...common,
    dataset: 'folder',
    rootPath: join(home, 'speech'),
    recipe: 'fast',
    modelName: 'tiny',
    width: 32,
    layers: 2,
    numClasses: 4,
  });
  await finetune({ ...common, train: join(home, 'train.tsv'), valid: join(home, 'dev.tsv') });
  fs.cpSync(join(home, 'exp'), join(home, 'other'), { recursive: true });
});

const SMALL_RUN = '--max-updates 2 --seconds-per-batch 4 --seconds-per-update 4 --threads 1';

/** A later flag replaces an earlier one. GPUs become processes, and a budget two updates. */
function shrunk(args: string[]) {
  const line = args
    .join(' ')
    .replace(/--gpus \d+/, '--ranks 2')
    .replace('--device cuda', '--device cpu')
    .replace(/ --(budget|cuda) \S+/, '');
  const size = line.includes('--init-from')
    ? ''
    : `--model-name tiny --width 32 --layers ${/--layer-index ,|--recipe base|--exp-dir base/.test(line) ? 9 : 2}`;
  const more = args[0].startsWith('--')
    ? `${SMALL_RUN} --num-classes 4 ${size}`
    : { finetune: SMALL_RUN, label: '--num-classes 4' }[args[0]];
  // After two updates, an experiment's own recogniser still writes only blanks.
  const teacher = line.includes('--untranscribed') ? ' --teacher always-a' : '';
  return `${line}${teacher} ${more ?? ''}`.trim().split(' ');
}

const [README, ...MANUAL] = PAGES;

test("the README's commands are the manual's, which are run", () => {
  expect(callsIn(README.text).length).toBeGreaterThan(0);
  expect(MANUAL.flatMap(({ text }) => callsIn(text))).toEqual(expect.arrayContaining(callsIn(README.text)));
});

test.for(MANUAL.filter(({ text }) => callsIn(text).length > 0))(
  'the commands of $page run',
  async ({ text }, context) => {
    const cwd = scratch();
    fs.cpSync(home, cwd, { recursive: true });
    for (const words of callsIn(text)) {
      // `npx` only finds the command, and `srun` with one task only starts it.
      const launcher = words
        .slice(0, words.indexOf('hubert-pretrain'))
        .filter((word) => !['npx', 'srun'].includes(word));
      const [program, ...flags] = launcher.map((word) => (word === '8' ? '2' : word));
      const command = program
        ? [join(dirname(referencePython(context)), program), '--standalone', ...flags, ...CLI]
        : CLI;
      await succeed(shrunk(words.slice(words.indexOf('hubert-pretrain') + 1)), { cwd, command });
    }
  },
);

test('every link leads to a file, and to a heading in it', () => {
  const anchorOf = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  for (const { page, text } of PAGES) {
    for (const [, path, anchor] of text.matchAll(/\]\((?!https:)([^)#]*)#?([^)]*)\)/g)) {
      const target = packagePath(path ? join(dirname(page), path) : page);
      expect(fs.existsSync(target), `${page}: ${path}`).toBe(true);
      if (!anchor) continue;
      const headings = [...fs.readFileSync(target, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
        anchorOf(heading),
      );
      expect(headings, `${page}: ${path}`).toContain(anchor);
    }
  }
});

test('every flag that a page names in its text exists', () => {
  const ours = fs.readFileSync(packagePath('test/library/public.txt'), 'utf8').match(/--[\w-]+/g);
  const known = [...ours, '--help', '--gpus-per-task', '--pty', '--splitting'];
  // The flags of benchmarks are their own.
  for (const { page, text } of PAGES.filter(({ page }) => page !== 'docs/results.md')) {
    const flags = text.replace(/^```.*?^```/gms, '').match(/(?<=[` ])--[a-z][\w-]*/g) ?? [];
    expect(
      flags.filter((flag) => !known.includes(flag)),
      page,
    ).toEqual([]);
  }
});
