// A few minutes of synthetic speech, laid out like LibriSpeech, with transcripts and exact phone boundaries.
import fs from 'node:fs';
import { join } from 'node:path';
import { writeWav } from '../../audio/wav-writer.js';
import { PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { removeLeftovers, writeAtomically, writeFolderAtomically } from '../../support/files.js';
import { Random } from '../../support/random.js';
import { type Phone, speak, timePhones, type Voice } from './demo-synthesis.js';

const VOICES: Voice[] = [
  { pitch: 95, tract: 0.92, dullness: 0.75, loudness: 0.4 },
  { pitch: 125, tract: 1, dullness: 0, loudness: 0.1 },
  { pitch: 170, tract: 1.08, dullness: 0.5, loudness: 0.08 },
  { pitch: 215, tract: 1.15, dullness: 0, loudness: 0.3 },
  { pitch: 280, tract: 1.25, dullness: 0.6, loudness: 0.25 },
];

/** A sentence takes a word from each group in turn. Few words, so that part of one gives away the rest. */
const GRAMMAR: Record<string, Phone[]>[] = [
  { SALLY: ['S', 'AA', 'L', 'IY'], LOU: ['L', 'UW'], SHE: ['SH', 'IY'] },
  { SEES: ['S', 'IY', 'Z'], SELLS: ['S', 'EH', 'L', 'Z'], SAW: ['S', 'AO'] },
  { FRESH: ['F', 'R', 'EH', 'SH'], SMALL: ['S', 'M', 'AO', 'L'], NEW: ['N', 'UW'] },
  { SHOES: ['SH', 'UW', 'Z'], MOSS: ['M', 'AA', 'S'], MEALS: ['M', 'IY', 'L', 'Z'] },
];

const SENTENCES = 2;
const PARTS = [
  { split: 'train', chapter: 1, utterances: 14 },
  { split: 'dev', chapter: 2, utterances: 3 },
];
const ALIGNMENTS = 'phones.jsonl';

/** Holds `train` and `dev`, which have the same voices and other sentences. */
export function demoCorpus(expDir: string): string {
  return join(expDir, 'demo');
}

/** JSON Lines of `{name, phones}`, with a phone for each 10 ms of every utterance. */
export function demoAlignments(expDir: string): string {
  return join(demoCorpus(expDir), ALIGNMENTS);
}

export async function generateDemo(expDir: string, monitor: Monitor): Promise<void> {
  if (fs.existsSync(demoAlignments(expDir))) return;
  if (fs.existsSync(demoCorpus(expDir))) {
    throw new PretrainError(
      `${demoCorpus(expDir)} is in the way of the demo's speech. Move it, or use a new --exp-dir.`,
    );
  }
  if (fs.existsSync(expDir)) removeLeftovers(expDir);
  const total = VOICES.length * PARTS.reduce((sum, { utterances }) => sum + utterances, 0);
  const alignments: string[] = [];
  await writeFolderAtomically(demoCorpus(expDir), async (root) => {
    for (const { split, chapter, utterances } of PARTS) {
      for (const [index, voice] of VOICES.entries()) {
        const speaker = index + 1;
        const folder = join(root, split, `${speaker}`, `${chapter}`);
        let transcripts = '';
        for (let number = 0; number < utterances; number++) {
          const name = `${speaker}-${chapter}-${String(number).padStart(4, '0')}`;
          const random = new Random('demo', name);
          const { words, phones } = compose(random);
          await writeWav(join(folder, `${name}.wav`), [speak(phones, voice, random)]);
          transcripts += `${name} ${words.join(' ')}\n`;
          alignments.push(`${JSON.stringify({ name, phones })}\n`);
          monitor.report({
            type: 'progress',
            task: 'Synthesising speech',
            done: alignments.length,
            total,
            unit: 'files',
          });
          await stopIfAsked(monitor);
        }
        writeAtomically(join(folder, `${speaker}-${chapter}.trans.txt`), transcripts);
      }
    }
    writeAtomically(join(root, ALIGNMENTS), alignments.join(''));
    writeAtomically(join(root, 'README.txt'), 'Synthetic speech, made by `hubert-pretrain --dataset demo`.\n');
  });
}

function compose(random: Random): { words: string[]; phones: Phone[] } {
  const words: string[] = [];
  const phones: Phone[] = ['SIL'];
  for (let sentence = 0; sentence < SENTENCES; sentence++) {
    for (const group of GRAMMAR) {
      const choices = Object.entries(group);
      const [word, sounds] = choices[random.below(choices.length)];
      words.push(word);
      phones.push(...sounds);
    }
    phones.push('SIL');
  }
  return { words, phones: timePhones(phones, random) };
}
