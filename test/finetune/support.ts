import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { readTranscribed } from '../../src/data/transcripts/source.js';
import { runFinetuning } from '../../src/pipeline/finetune/stage.js';
import { FINETUNE_SETTINGS } from '../../src/settings/finetune.js';
import { readRequest } from '../../src/settings/request.js';
import { packagePath } from '../../src/support/package.js';
import { Random } from '../../src/support/random.js';
import { put, wavBytes } from '../audio/support.js';
import { realSpeech, recorder, scratch } from '../support/helpers.js';
import { askPython } from '../support/python.js';

/** The last has no code point of its own: it is ọ and a combining acute. */
const LETTERS = ['a', 'é', 'ß', 'ж', 'ọ́'];

/** A language in which each letter is a note, and a lower one ends each word. */
export function sing(text: string) {
  const notes = `${text} `.match(/\P{M}\p{M}*/gu).map((letter) => LETTERS.indexOf(letter));
  const noise = new Random('hiss', text).fillNormal(new Float32Array(1920 * notes.length), 0.003);
  return noise.map((hiss, t) => hiss + 0.2 * Math.sin(t * 0.4 * (2 + notes[Math.floor(t / 1920)])));
}

export function phrase(seed: number) {
  const random = new Random('phrase', seed);
  const word = () =>
    random
      .shuffle([...LETTERS])
      .slice(0, 2 + random.below(3))
      .join('');
  return `${word()} ${word()}`;
}

/**
 * As Common Voice lays it out: clips/, train.tsv and dev.tsv, with punctuation, and here in decomposed form.
 * dev.tsv has the first phrases again, a shade quieter, so that they are other recordings.
 */
export function sungCorpus(count: number, root = scratch()) {
  const rows = Array.from({ length: count + 4 }, (_, i) => {
    put(join(root, 'clips', `${i}.wav`), wavBytes(sing(phrase(i % count)).map((x) => (i < count ? x : 0.999 * x))));
    return `c${i}\t${i}.wav\t"${phrase(i % count).normalize('NFD')}!\t2\n`;
  });
  const table = (name: string, part: string[]) =>
    put(join(root, name), `client_id\tpath\tsentence\tup_votes\n${part.join('')}`);
  return { root, train: table('train.tsv', rows.slice(0, count)), valid: table('dev.tsv', rows.slice(count)) };
}

/** A table of the shortest transcripts of a LibriSpeech split. */
export async function shortSpeech(context, split: string, count: number) {
  const set = await readTranscribed(
    realSpeech(context, `LibriSpeech/${split}`),
    'valid',
    { expDir: scratch() },
    recorder(),
  );
  const distinct = [...new Map(set.utterances.map((utterance) => [utterance.text, utterance])).values()];
  const chosen = distinct.sort((a, b) => a.text.length - b.text.length).slice(0, count);
  const [files, references] = [chosen.map(({ name }) => join(set.root, name)), chosen.map(({ text }) => text)];
  const table = put(join(scratch(), 'speech.tsv'), files.map((file, i) => `${file}\t${references[i]}\n`).join(''));
  return { table, files, references };
}

/** Runs the jobs of reference.py. */
export const askReference = (python: string, jobs: object[]) =>
  askPython(python, readFileSync(packagePath('test/finetune/reference.py'), 'utf8'), JSON.stringify(jobs));

/** Fine-tunes in this process, on small batches. */
export async function finetuneHere(context, options: object, monitor = recorder()) {
  const request = readRequest(FINETUNE_SETTINGS, { workers: 1, secondsPerBatch: 3, ...options }, 'finetune');
  return runFinetuning({ request, command: [], startedAt: Date.now() }, { ...context, ...monitor });
}
