// Takes the snapshot of a fine-tuning run's data, says what is in it, and on later calls holds the data to it.
import { resolve } from 'node:path';
import { manifestFiles } from '../../data/manifest-snapshot.js';
import { type DataOptions, type Gathered, gatherData } from '../../data/transcripts/gather.js';
import {
  begunWith,
  differenceFrom,
  hasTranscribed,
  storedSources,
  storedVocabulary,
  writeTranscribed,
} from '../../data/transcripts/snapshot.js';
import { unknownTokens, type Vocabulary } from '../../model/vocabulary.js';
import type { Request } from '../../settings/request.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { checkpointSteps, layout, SPLITS, type Split } from '../../support/layout.js';
import { isFinished } from '../run/continue.js';

const MAX_CHARACTERS_SHOWN = 100;

const PIPE = /^\/(dev|proc\/\w+)\/(fd\/|stdin$)/;

const VALIDATION: Record<Gathered['validation'], string> = {
  'valid-path': '',
  'dev-split': ' (its dev splits)',
  'held-out': ' (held out)',
};

type Places = Pick<DataOptions, 'train' | 'valid'>;

/** `vocabulary` is that of a kept head. Gives where the data lies now. */
export async function prepareTranscribed(
  given: Readonly<DataOptions & { maxUpdates: number }>,
  vocabulary: Vocabulary | undefined,
  { now }: Request,
  monitor: Monitor,
): Promise<Places> {
  const run = layout.run(given.expDir, 'finetune');
  const started = checkpointSteps(run).length > 0;
  const named = SPLITS.filter((split) => split in now.all);
  const places: Places = started
    ? { ...storedSources(run), ...Object.fromEntries(named.map((split) => [split, now.all[split]])) }
    : { train: given.train, valid: given.valid };
  // A finished run can be exported without its data, and a pipe has nothing more to give.
  const piped = SPLITS.some((split) => !named.includes(split) && PIPE.test(places[split] ?? ''));
  if (started && (piped || (named.length === 0 && isFinished(run, given.maxUpdates)))) return places;

  const begunRules = hasTranscribed(run) ? storedVocabulary(run) : undefined;
  const options = { ...given, ...places, vocabulary, begunRules, begunWith: started ? begunWith(run) : undefined };
  const data = await gatherData(options, monitor);
  // Validation first: a new --valid also changes what is held out of --train.
  for (const split of started ? SPLITS.toReversed() : []) {
    const difference = differenceFrom(run, split, data.splits[split]);
    if (!difference) continue;
    const flag = split === 'valid' && (places.valid || 'valid' in now.all) ? '--valid' : '--train';
    throw new UsageError(
      `${run} already has checkpoints, so the data of ${flag} cannot change: ${difference}. ` +
        'Restore it to continue, or use a new --exp-dir.',
    );
  }
  await writeTranscribed(run, data, options, monitor);
  monitor.report({ type: 'note', message: summaryOf(data) });
  for (const message of warningsOf(data, run)) monitor.report({ type: 'warning', message });
  return places;
}

function summaryOf({ splits, validation, vocabulary }: Gathered): string {
  const describe = (split: Split): string => {
    const { root, entries: utterances } = splits[split];
    const seconds = utterances.reduce((sum, { samples }) => sum + samples, 0) / SAMPLE_RATE;
    return `  ${split}  ${formatDuration(seconds)} in ${formatCount(utterances.length, 'utterance')} of ${root}`;
  };
  const { tokens, letterCase, punctuation } = vocabulary;
  const rules = `${letterCase === 'keep' ? 'case kept' : `${letterCase} case`}, punctuation ${punctuation === 'keep' ? 'kept' : 'removed'}`;
  return [
    'Transcribed speech:',
    describe('train'),
    describe('valid') + VALIDATION[validation],
    `  ${formatCount(tokens.length, 'class')} (${rules}): ${listed(tokens)}`,
  ].join('\n');
}

function* warningsOf({ splits, vocabulary, leftOut }: Gathered, run: string): Generator<string> {
  const kinds = new Map<string, typeof leftOut>();
  for (const item of leftOut) {
    const [kind] = item.reason.split(':');
    kinds.get(kind)?.push(item) ?? kinds.set(kind, [item]);
  }
  const lines = [...kinds.values()]
    .slice(0, 10)
    .map((items) => `  ${formatCount(items.length)} like ${items[0].name}: ${items[0].reason}`);
  if (lines.length > 0) yield [`Left out, as listed in ${manifestFiles(run).leftOut}:`, ...lines].join('\n');

  const unknown = unknownTokens(
    splits.valid.entries.map(({ text }) => text),
    vocabulary,
  );
  if (unknown.length > 0)
    yield `The model cannot write these characters of the validation text, which count as errors: ${listed(unknown)}`;

  const [train, valid] = SPLITS.map((split) =>
    splits[split].entries.map(({ name, offset }) => `${offset} ${resolve(splits[split].root, name)}`),
  );
  const trained = new Set(train);
  const shared = valid.filter((path) => trained.has(path)).length;
  if (shared > 0)
    yield `Validation shares ${formatCount(shared, 'utterance')} with training, so its error rates will be too low.`;
}

/** A combining mark is shown on a dotted circle, as in a character chart. */
function listed(characters: readonly string[]): string {
  const shown = characters.slice(0, MAX_CHARACTERS_SHOWN).map((character) => character.replace(/^\p{M}/u, '◌$&'));
  return shown.join(' ') + (characters.length > shown.length ? ' …' : '');
}
