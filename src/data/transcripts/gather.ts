// From --train and --valid to the utterances that fine-tuning can use, their normalised text, and the vocabulary.
import { resolve } from 'node:path';
import {
  buildVocabulary,
  framesToSpell,
  lossWarning,
  normalizeText,
  type TextRules,
  textRulesFor,
  unknownTokens,
  type Vocabulary,
} from '../../model/vocabulary.js';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { frameCount, SAMPLE_RATE } from '../../support/frames.js';
import { layout, type Split } from '../../support/layout.js';
import { type Built, type BuiltEntry, buildEntries, inFolderOrder } from '../corpus/build.js';
import { divide, divideRecording, keepApart } from '../corpus/hold-out.js';
import { stampOf } from '../sources/folder.js';
import type { LeftOut, Listing, Utterance } from '../sources/source.js';
import { hasDevSplit, readTranscribed, type Subset } from './source.js';

export interface TranscribedEntry extends BuiltEntry {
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
  /** The recordings of a run begun by release 0.1, which found fewer and let both splits share some. */
  begunWith?: ReadonlySet<string>;
  /** The rules with which the run's data was first read. */
  begunRules?: TextRules;
  /** That of a head that is kept. Its rules then hold. */
  vocabulary?: Vocabulary;
}

/** Copies of audio that needs converting go to the run's folder. */
export async function gatherData(options: DataOptions, monitor: Monitor): Promise<Gathered> {
  const validPath = options.valid ?? (hasDevSplit(options.train, options) ? options.train : undefined);
  // Both are read before any audio, so that a mistake in either shows at once.
  const trainSet = await readTranscribed(options.train, 'train', options, monitor);
  const validSet = validPath ? await readTranscribed(validPath, 'valid', options, monitor) : trainSet.dev;
  const [trainTexts, validTexts] = [trainSet, validSet].map((set) => set?.utterances.map(({ text }) => text) ?? []);
  const rules = options.vocabulary ?? textRulesFor(trainTexts, options, options.begunRules);
  const loss = lossWarning(trainTexts.concat(validTexts), rules);
  if (loss) monitor.report({ type: 'warning', message: loss });
  const training = await usableIn(trainSet, 'train', rules, options, monitor);
  const own = validSet && (await usableIn(validSet, 'valid', rules, options, monitor));
  const all = training.entries;
  const parts = own ? { train: all, valid: own.entries } : (divide(all) ?? (all.length > 1 && divideRecording(all)));
  if (!parts)
    throw new PretrainError(`${options.train} has one usable utterance, so none can be held out. Give --valid.`);
  training.entries = parts.train;
  // A set that the user names may be meant to overlap, as in a trial. That gets a warning.
  if (!options.begunWith && !options.valid) keepApart(training, parts.valid);
  const [train, valid] = [training.entries, parts.valid];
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
    leftOut: [training, ...(own ? [own] : [])].flatMap(({ root, leftOut }) =>
      leftOut.map(({ name, reason }) => ({ name: resolve(root, name), reason })),
    ),
  };
}

async function usableIn(
  set: Listing,
  split: Split,
  rules: TextRules,
  options: DataOptions,
  monitor: Monitor,
): Promise<Omit<Built, 'entries'> & { entries: TranscribedEntry[] }> {
  // With its stamp in the key, other audio under the same name cannot replace a copy that the run still needs.
  const keyOf = ({ name, member }: Utterance): string =>
    `${split} ${name} ${stampOf(resolve(set.root, member?.archive ?? name))}`.trim();
  const [built] = await buildEntries([{ ...set, keyOf }], layout.run(options.expDir, 'finetune'), monitor);
  const ordered = built.entries.every(({ member }) => member) ? inFolderOrder(built.entries) : built.entries;
  const entries = ordered.flatMap((entry) => {
    const text = normalizeText(entry.text as string, rules);
    const reason = objection(entry.samples, text, split, options);
    if (reason) built.leftOut.push({ name: entry.name, reason });
    return reason ? [] : { ...entry, text };
  });
  if (entries.length > 0) return { ...built, entries };
  const { name, reason } = built.leftOut.at(-1) as LeftOut;
  throw new PretrainError(
    `None of the ${formatCount(set.utterances.length, 'utterance')} of --${split} can be used. For example, ` +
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
  const [frames, needed] = [frameCount(samples), framesToSpell(text, vocabulary)];
  if (frames < needed) return `too short for its text: it has ${formatCount(frames, 'frame')}, and needs ${needed}`;
  const [unknown] = vocabulary ? unknownTokens([text], vocabulary) : [];
  return unknown && `not in the vocabulary: the kept head has no "${unknown}"`;
}
