// From --train and --valid to the utterances that fine-tuning can use, their normalised text, and the head's symbols.

import { resolve } from 'node:path';
import { PretrainError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { layout, type Split } from '../../support/layout.js';
import { stampOf } from '../../support/paths.js';
import { type Built, buildEntries, inFolderOrder, type KeyedListing } from '../corpus/build.js';
import { keepApart, leaveOutTrained } from '../corpus/hold-out.js';
import { type Stretch, sharedWith } from '../corpus/same-audio.js';
import type { Entry } from '../manifest.js';
import type { LeftOut, Listing } from '../sources/source.js';
import { CLASSES } from './classes.js';
import { hasDevSplit, type Subset } from './source.js';
import { SPELLING } from './spelling.js';
import type { Symbols, TargetOptions, TargetRules, Targets, TaskName, TranscribedEntry } from './targets.js';

const TARGETS: Record<TaskName, Targets> = { transcribe: SPELLING, classify: CLASSES };

/** Fewer new utterances than this are all trained on. */
const LEAST_TO_DIVIDE = 20;

type Usable = Omit<Built, 'entries'> & { entries: TranscribedEntry[] };

export interface Gathered extends Symbols {
  splits: Record<Split, { root: string; entries: TranscribedEntry[] }>;
  validation: 'valid-path' | 'dev-split' | 'held-out';
  /** `--valid`, or the starting model's in its place. */
  validPath: string | null;
  /** By absolute path. */
  leftOut: LeftOut[];
}

export interface DataOptions extends TargetOptions {
  /** 'transcribe' by default. */
  task?: TaskName;
  train: string;
  valid: string | null;
  subset: Subset | null;
  maxSeconds: number;
  /** An utterance's place in a split of a run with checkpoints, which keeps its splits by whatever rule they were made. */
  begunAt?(split: Split, entry: Entry): number | undefined;
  /** The audio that the starting model was fine-tuned on, in any round. */
  trained?: readonly Stretch[];
  /** The transcribed audio of the round before, which need not be the starting model's. */
  lastSplits?: Record<Split, readonly Stretch[]>;
  /** What the starting model was validated on, should nothing else be left. */
  earlierValid?: string;
}

/** Copies of audio that needs converting go to the run's folder. */
export async function gatherData(options: DataOptions, monitor: Monitor): Promise<Gathered> {
  const targets = TARGETS[options.task ?? 'transcribe'];
  const validPath = options.valid ?? (hasDevSplit(options.train, options) ? options.train : undefined);
  // Both are read before any audio, so that a mistake in either shows at once.
  const trainSet = await targets.read(options.train, 'train', options, monitor);
  const validSet = validPath ? await targets.read(validPath, 'valid', options, monitor) : trainSet.dev;
  const [trainTexts, validTexts] = [trainSet, validSet].map((set) => set?.utterances.map(({ text }) => text) ?? []);
  const rules = targets.rulesFor(trainTexts, validTexts, options, monitor);
  const training = await usableIn(trainSet, 'train', rules, options, monitor);
  const { trained = [], begunAt } = options;
  const validating = async (set: Listing): Promise<Usable> => {
    const usable = await usableIn(set, 'valid', rules, options, monitor);
    leaveOutTrained(usable, trained);
    if (usable.entries.length > 0 || begunAt) return usable;
    throw new PretrainError(
      `The starting model was trained on all of the validation audio, such as ${resolve(set.root, set.utterances[0].name)}. ` +
        'Name other audio with --valid.',
    );
  };
  const held = validSet ? undefined : heldOutOf(training, targets, options);
  const named = validSet || held ? options.valid : (options.earlierValid as string);
  if (named !== options.valid) {
    const message = `The starting model was trained on all of ${options.train}, so it is validated as before, on ${named}.`;
    monitor.report({ type: 'note', message });
  }
  const valid = held ?? (await validating(validSet ?? (await targets.read(`${named}`, 'valid', options, monitor))));
  const pair = keepApart(training, valid.entries, begunAt && ((entry) => begunAt('train', entry) !== undefined));
  // In a corpus that is all copies of one recording, nobody has asked for the overlap. That gets a warning.
  if (pair && !held && !begunAt) {
    throw new PretrainError(
      `All the training audio is validation audio too: ${resolve(training.root, pair[0].name)} is in both. ` +
        (named ? 'Name other audio with --valid, or leave it out to have a share held out.' : 'Add other audio.'),
    );
  }
  const train = asBegun(training.entries, 'train', options);
  return {
    splits: {
      train: { root: training.root, entries: train },
      valid: { root: valid.root, entries: asBegun(valid.entries, 'valid', options) },
    },
    validation: named ? 'valid-path' : held ? 'held-out' : 'dev-split',
    validPath: named,
    ...rules.symbolsOf(textsOf(train), textsOf(valid.entries)),
    leftOut: [training, valid].flatMap(({ root, leftOut }) =>
      leftOut.map(({ name, reason }) => ({ name: resolve(root, name), reason })),
    ),
  };
}

/** A run with checkpoints keeps its order, on which its batches depend. */
function asBegun(entries: TranscribedEntry[], split: Split, { begunAt }: DataOptions): TranscribedEntry[] {
  if (!begunAt) return entries;
  const placed = entries.map((entry) => ({ entry, place: begunAt(split, entry) ?? Number.MAX_SAFE_INTEGER }));
  return placed.sort((a, b) => a.place - b.place).map(({ entry }) => entry);
}

/** Moves a share out of `training`. Undefined if the starting model's validation set must do instead. */
function heldOutOf(
  training: Usable,
  targets: Targets,
  { train, trained = [], begunAt, lastSplits, earlierValid }: DataOptions,
): Usable | undefined {
  const all = training.entries;
  const isValid = (entry: Entry): boolean => begunAt?.('valid', entry) !== undefined;
  const parts = begunAt
    ? { train: all.filter((entry) => !isValid(entry)), valid: all.filter(isValid) }
    : ((lastSplits && heldAsBefore(all, lastSplits, trained, targets)) ?? targets.divide(all, trained));
  if (parts === 'too little')
    throw new PretrainError(`${train} ${targets.tooLittle}, so none can be held out. Give --valid.`);
  if (parts === 'all trained on') {
    if (earlierValid) return undefined;
    throw new PretrainError(
      `The starting model was trained on all of ${train}, so none can be held out. Give --valid.`,
    );
  }
  training.entries = parts.train;
  return { ...training, entries: parts.valid, leftOut: [] };
}

/** What the round before held out, and a share of what is new, if there is much. Undefined if none of it is left. */
function heldAsBefore(
  all: TranscribedEntry[],
  lastSplits: Record<Split, readonly Stretch[]>,
  trained: readonly Stretch[],
  targets: Targets,
): Record<Split, TranscribedEntry[]> | undefined {
  const seen = sharedWith(all, trained);
  const unseen = all.filter((entry) => !seen.has(entry));
  const held = sharedWith(unseen, lastSplits.valid);
  if (held.size === 0 || held.size === all.length) return undefined;
  const known = sharedWith(unseen, lastSplits.train);
  const added = unseen.filter((entry) => !held.has(entry) && !known.has(entry));
  const parts = added.length >= LEAST_TO_DIVIDE && targets.divide(added, []);
  for (const entry of typeof parts === 'object' ? parts.valid : []) held.add(entry);
  return { train: all.filter((entry) => !held.has(entry)), valid: all.filter((entry) => held.has(entry)) };
}

async function usableIn(
  set: Listing,
  split: Split,
  rules: TargetRules,
  options: DataOptions,
  monitor: Monitor,
): Promise<Usable> {
  const keyOf = stampedKeys(split, set.root);
  const [built] = await buildEntries([{ ...set, keyOf }], layout.run(options.expDir, 'finetune'), monitor);
  const entries = inFolderOrder(built.entries).flatMap((entry) => {
    const text = rules.normalize(entry.text as string);
    // Validation keeps what the model cannot spell, since leaving it out would flatter the error rates.
    const reason =
      objection(entry.samples, text, options) ?? (split === 'train' ? rules.objection(entry.samples, text) : undefined);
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

function objection(samples: number, text: string, { maxSeconds }: DataOptions): string | undefined {
  const seconds = samples / SAMPLE_RATE;
  if (text === '') return 'no text';
  return seconds > maxSeconds ? `too long: ${formatDuration(seconds)}, and --max-seconds is ${maxSeconds}` : undefined;
}

export function textsOf(entries: readonly TranscribedEntry[]): string[] {
  return entries.map(({ text }) => text);
}

/** With its stamp in the key, other audio under the same name cannot replace a copy that the run still needs. */
export function stampedKeys(use: string, root: string): KeyedListing['keyOf'] {
  return ({ name, member }) => `${use} ${name} ${stampOf(resolve(root, member?.archive ?? name))}`.trim();
}
