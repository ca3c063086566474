// From --train and --valid to the utterances that fine-tuning can use, their normalised text, and the vocabulary.
import { resolve } from 'node:path';
import {
  buildVocabulary,
  countCharacters,
  framesToSpell,
  normalizeText,
  type TextRules,
  type Vocabulary,
} from '../../model/vocabulary.js';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { frameCount, SAMPLE_RATE } from '../../support/frames.js';
import { layout, type Split } from '../../support/layout.js';
import { buildEntries } from '../corpus/build.js';
import { stampOf } from '../corpus/check-journal.js';
import { divide } from '../corpus/hold-out.js';
import type { Entry } from '../manifest.js';
import type { LeftOut, Listing } from '../sources/source.js';
import { hasDevSplit, readTranscribed, type Subset } from './source.js';

export interface TranscribedEntry extends Entry {
  text: string;
}

export interface Gathered {
  splits: Record<Split, { root: string; entries: TranscribedEntry[] }>;
  validation: 'valid-path' | 'dev-split' | 'held-out';
  vocabulary: Vocabulary;
  /** By absolute path. */
  leftOut: LeftOut[];
}

export interface DataOptions {
  expDir: string;
  train: string;
  valid: string | null;
  subset: Subset | null;
  maxSeconds: number;
  letterCase?: TextRules['letterCase'];
  punctuation?: TextRules['punctuation'];
  /** That of a head that is kept. Its rules then hold. */
  vocabulary?: Vocabulary;
}

/** Copies of audio that needs converting go to the run's folder. */
export async function gatherData(options: DataOptions, monitor: Monitor): Promise<Gathered> {
  const validPath = options.valid ?? (hasDevSplit(options.train, options) ? options.train : undefined);
  // Both are read before any audio, so that a mistake in either shows at once.
  const trainSet = await readTranscribed(options.train, 'train', options, monitor);
  const validSet = validPath ? await readTranscribed(validPath, 'valid', options, monitor) : undefined;
  const rules = options.vocabulary ?? {
    // Upper case is kept where it is all there is. Other text goes to lower case, which spares ß and its like.
    letterCase:
      options.letterCase ?? (trainSet.utterances.some(({ text }) => /\p{Ll}/u.test(text)) ? 'lower' : 'upper'),
    punctuation: options.punctuation ?? 'remove',
  };
  const leftOut: LeftOut[] = [];
  const usable = (set: Listing, split: Split): Promise<TranscribedEntry[]> =>
    usableIn(set, split, rules, options, leftOut, monitor);

  const all = await usable(trainSet, 'train');
  const parts = validSet ? { train: all, valid: await usable(validSet, 'valid') } : divide(all);
  if (!parts)
    throw new PretrainError(`${options.train} has one usable utterance, so none can be held out. Give --valid.`);
  const { train, valid } = parts;
  return {
    splits: {
      train: { root: trainSet.root, entries: train },
      valid: { root: (validSet ?? trainSet).root, entries: valid },
    },
    validation: options.valid ? 'valid-path' : validSet ? 'dev-split' : 'held-out',
    vocabulary:
      options.vocabulary ??
      buildVocabulary(
        train.map(({ text }) => text),
        rules,
      ),
    leftOut,
  };
}

/** Adds the others to `leftOut`. */
async function usableIn(
  set: Listing,
  split: Split,
  rules: TextRules,
  options: DataOptions,
  leftOut: LeftOut[],
  monitor: Monitor,
): Promise<TranscribedEntry[]> {
  // With its stamp in the key, other audio under the same name cannot replace a copy that the run still needs.
  const keyOf = (name: string): string => `${split} ${name} ${stampOf(resolve(set.root, name))}`.trim();
  const [built] = await buildEntries([set], layout.run(options.expDir, 'finetune'), keyOf, monitor);
  const entries = built.entries.flatMap((entry) => {
    const text = normalizeText(entry.text as string, rules);
    const reason = objection(entry.samples, text, split, options);
    if (reason) built.leftOut.push({ name: entry.name, reason });
    return reason ? [] : { ...entry, text };
  });
  for (const { name, reason } of built.leftOut) leftOut.push({ name: resolve(set.root, name), reason });
  if (entries.length > 0) return entries;
  const { name, reason } = leftOut.at(-1) as LeftOut;
  throw new PretrainError(
    `None of the ${formatCount(set.utterances.length, 'utterance')} of --${split} can be used. For example, ` +
      `${name}: ${reason}. Check that the paths and the texts belong together.`,
  );
}

/** Validation keeps what the model cannot spell, since leaving it out would flatter the error rates. */
function objection(
  samples: number,
  text: string,
  split: Split,
  { maxSeconds, vocabulary }: DataOptions,
): string | undefined {
  const seconds = samples / SAMPLE_RATE;
  if (text === '') return 'no text';
  if (seconds > maxSeconds) return `too long: ${formatDuration(seconds)}, and --max-seconds is ${maxSeconds}`;
  if (split === 'valid') return undefined;
  const [frames, needed] = [frameCount(samples), framesToSpell(text)];
  if (frames < needed) return `too short for its text: it has ${formatCount(frames, 'frame')}, and needs ${needed}`;
  const [unknown] = vocabulary ? unknownCharacters([text], vocabulary) : [];
  return unknown && `not in the vocabulary: the kept head has no "${unknown}"`;
}

export function unknownCharacters(texts: Iterable<string>, { tokens }: Vocabulary): string[] {
  return [...countCharacters(texts).keys()].filter((character) => !tokens.includes(character));
}
