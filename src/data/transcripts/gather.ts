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
import { stampOf } from '../corpus/check-journal.js';
import { checkFiles, type LeftOut } from '../corpus/checked-files.js';
import { holdOut } from '../corpus/hold-out.js';
import type { Entry } from '../manifest.js';
import { manifestFiles } from '../manifest-snapshot.js';
import { hasDevSplit, readTranscribed, type Subset, type TranscribedSet } from './source.js';

export interface Utterance extends Entry {
  text: string;
}

export interface Gathered {
  splits: Record<Split, { root: string; utterances: Utterance[] }>;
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
  const usable = (set: TranscribedSet, split: Split): Promise<Utterance[]> =>
    usableIn(set, split, rules, options, monitor);

  let train = await usable(trainSet, 'train');
  let valid = validSet && (await usable(validSet, 'valid'));
  if (!valid) [train, valid] = divide(train, options.train);
  return {
    splits: {
      train: { root: trainSet.root, utterances: train },
      valid: { root: (validSet ?? trainSet).root, utterances: valid },
    },
    validation: options.valid ? 'valid-path' : validSet ? 'dev-split' : 'held-out',
    vocabulary:
      options.vocabulary ??
      buildVocabulary(
        train.map(({ text }) => text),
        rules,
      ),
    leftOut: [trainSet, ...(validSet ? [validSet] : [])].flatMap(({ root, leftOut }) =>
      leftOut.map(({ name, reason }) => ({ name: resolve(root, name), reason })),
    ),
  };
}

/** Adds the others to the set's `leftOut`. */
async function usableIn(
  set: TranscribedSet,
  split: Split,
  rules: TextRules,
  options: DataOptions,
  monitor: Monitor,
): Promise<Utterance[]> {
  const names = set.utterances.map(({ name }) => name);
  const run = layout.run(options.expDir, 'finetune');
  const pathOf = (index: number): string => resolve(set.root, names[index]);
  // With its stamp in the key, other audio under the same name cannot replace a copy that the run still needs.
  const keys = names.map((name, index) => `${split} ${name} ${stampOf(pathOf(index))}`.trim());
  const job = { keys, pathOf, cacheDir: layout.audioCache(run), journal: manifestFiles(run).journal };
  const checked = await checkFiles(job, monitor);

  const utterances = names.flatMap((name, index): Utterance[] => {
    const [samples, text] = [checked.samples[index], normalizeText(set.utterances[index].text, rules)];
    const reason = checked.reasons.get(index) ?? objection(samples, text, split, options);
    if (reason) set.leftOut.push({ name, reason });
    return reason ? [] : [{ name, samples, text, checksum: checked.checksums[index], copy: checked.copy(index) }];
  });
  if (utterances.length > 0) return utterances;
  const { name, reason } = set.leftOut.at(-1) as LeftOut;
  throw new PretrainError(
    `None of the ${formatCount(names.length, 'utterance')} of --${split} can be used. For example, ` +
      `${resolve(set.root, name)}: ${reason}. Check that the paths and the texts belong together.`,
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

function divide(all: Utterance[], source: string): [train: Utterance[], valid: Utterance[]] {
  if (all.length < 2)
    throw new PretrainError(`${source} has one usable utterance, so none can be held out. Give --valid.`);
  const held = holdOut(
    all.map(({ name }) => name),
    all.map(({ samples }) => samples),
  );
  return [all.filter((_, i) => !held[i]), all.filter((_, i) => held[i])];
}
