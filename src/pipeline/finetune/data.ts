// Takes the snapshot of a fine-tuning run's data, says what is in it, and on later calls holds the data to it.

import { existsSync } from 'node:fs';
import { type Stretch, sharedWith, stretchKey } from '../../data/corpus/same-audio.js';
import { manifestFiles, readSnapshot } from '../../data/manifest-snapshot.js';
import { type DataOptions, type Gathered, gatherData, textsOf } from '../../data/transcripts/gather.js';
import {
  differenceFrom,
  followSources,
  hasTranscribed,
  inheritedAudio,
  storedEntries,
  storedPlaces,
  storedSources,
  storedSymbols,
  writeTranscribed,
} from '../../data/transcripts/record.js';
import type { Symbols, TranscribedEntry } from '../../data/transcripts/targets.js';
import { reportTrainedOn } from '../../evaluate/trained-on.js';
import { unknownTokens, type Vocabulary } from '../../model/vocabulary.js';
import type { Request } from '../../settings/request.js';
import { groupBy } from '../../support/collections.js';
import { PretrainError, UsageError } from '../../support/errors.js';
import { type Monitor, progressOnly } from '../../support/events.js';
import { formatCount, formatDuration } from '../../support/format.js';
import { SAMPLE_RATE, samplesIn } from '../../support/frames.js';
import { bySplit, checkpointSteps, layout, SPLITS, type Split } from '../../support/layout.js';
import type { Lineage } from '../lineage.js';
import { hasEnded } from '../run/continue.js';

const MAX_CHARACTERS_SHOWN = 100;
const MAX_LABELS_SHOWN = 30;

const PIPE = /^\/(dev|proc\/\w+)\/(fd\/|stdin$)/;

const VALIDATION: Record<Gathered['validation'], string> = {
  'valid-path': '',
  'dev-split': ' (its dev splits)',
  'held-out': ' (held out)',
};

type Places = Pick<DataOptions, 'train' | 'valid'>;

/** What a run's data follows from, beside its settings. The symbols are those of a kept head. */
export interface Start extends Symbols, Pick<DataOptions, 'learnsLetters'> {
  /** Of a new run's starting model. */
  lineage?: Lineage;
  /** The folder of the round before. */
  lastRound?: string;
  /** Of a run that has ended: its data, if this call has gathered it already. */
  gathered?: Gathered;
  /** Gives a new run its model-labelled speech. */
  label?(data: Gathered): Promise<TranscribedEntry[]>;
}

/** Of a run that has ended: the data of the sources that this call names, if it names any that can be read. */
export async function gatherNamed(
  given: Readonly<DataOptions>,
  start: Start,
  { now }: Request,
  monitor: Monitor,
): Promise<Gathered | undefined> {
  const { places, named } = placesOf(given, now);
  // A pipe can be read only once.
  if (named.length === 0 || SPLITS.some((split) => PIPE.test(places[split] ?? ''))) return undefined;
  try {
    return await gatherData(optionsFor({ ...given, ...places }, start), progressOnly(monitor));
  } catch (error) {
    // `prepareTranscribed` will meet it again, and knows what to make of it.
    if (error instanceof PretrainError && !monitor.signal.aborted) return undefined;
    throw error;
  }
}

function placesOf(given: Readonly<DataOptions>, now: Request['now']): { places: Places; named: Split[] } {
  const run = layout.run(given.expDir, 'finetune');
  const named = SPLITS.filter((split) => split in now.all);
  const places: Places =
    checkpointSteps(run).length > 0
      ? { ...storedSources(run), ...Object.fromEntries(named.map((split) => [split, now.all[split]])) }
      : { train: given.train, valid: given.valid };
  return { places, named };
}

function optionsFor(
  given: Readonly<DataOptions>,
  { lineage, lastRound, vocabulary, labels, learnsLetters }: Start,
): DataOptions {
  const run = layout.run(given.expDir, 'finetune');
  const begunRules = hasTranscribed(run) ? storedSymbols(run).vocabulary : undefined;
  const history =
    checkpointSteps(run).length > 0
      ? { begunAt: storedPlaces(run), trained: inheritedAudio(run) }
      : {
          trained: distinct(lineage?.audio('finetuning') ?? []),
          earlierValid: validationOf(lineage?.home),
          lastSplits: lastRound === undefined ? undefined : bySplit((split) => storedEntries(lastRound, split).given),
        };
  return { ...given, vocabulary, labels, learnsLetters, begunRules, ...history };
}

/** Gives where the data lies now. */
export async function prepareTranscribed(
  given: Readonly<DataOptions>,
  start: Start,
  { now }: Request,
  monitor: Monitor,
): Promise<Places> {
  const run = layout.run(given.expDir, 'finetune');
  const started = checkpointSteps(run).length > 0;
  const { places, named } = placesOf(given, now);
  // A finished run can be exported without its data, and a pipe has nothing more to give.
  const piped = SPLITS.some((split) => !named.includes(split) && PIPE.test(places[split] ?? ''));
  if (started && (piped || (named.length === 0 && hasEnded(given.expDir, 'finetune')))) return places;

  const options = optionsFor({ ...given, ...places }, start);
  let data: Gathered;
  try {
    data = start.gathered ?? (await gatherData(options, monitor));
    if (started) refuseChanges(run, data, Boolean(places.valid) || 'valid' in now.all);
  } catch (error) {
    // An earlier release listed sources by other rules, so a difference may be none of the user's making.
    const isOlder = started && !options.trained;
    if (!isOlder || !(error instanceof PretrainError) || monitor.signal.aborted) throw error;
    if (!(await followSources(run, places, monitor))) throw error;
    const message = `${run} continues with the utterances and texts that it began with, though its sources now give others.`;
    monitor.report({ type: 'warning', message });
    return places;
  }
  monitor.report({ type: 'note', message: summaryOf(data) });
  const modelLabelled = started ? storedEntries(run, 'train').modelLabelled : await start.label?.(data);
  await writeTranscribed(run, data, options, monitor, modelLabelled);
  for (const message of warningsOf(data, run)) monitor.report({ type: 'warning', message });
  const { entries } = data.splits.valid;
  const trainedOn = start.lineage?.trainedOn(entries);
  if (trainedOn) reportTrainedOn(trainedOn, entries.length, 'Validation', monitor);
  return { ...places, valid: data.validPath };
}

function refuseChanges(run: string, { splits }: Gathered, hasValid: boolean): void {
  // Validation first: a new --valid also changes what is held out of --train.
  for (const split of SPLITS.toReversed()) {
    const difference = differenceFrom(run, split, splits[split]);
    if (!difference) continue;
    const flag = split === 'valid' && hasValid ? '--valid' : '--train';
    throw new UsageError(
      `${run} already has checkpoints, so the data of ${flag} cannot change: ${difference}. ` +
        'Restore it to continue, or use a new --exp-dir. Once the run has ended, a change starts a new round.',
    );
  }
}

/** Each round on the same data would otherwise add it to the record again. */
function distinct(stretches: Iterable<Stretch>): Stretch[] {
  return [...new Map(Array.from(stretches, (stretch) => [stretchKey(stretch), stretch])).values()];
}

/** The validation set of an earlier fine-tuning run, if that was one of its own and is still there. */
function validationOf(run: string | undefined): string | undefined {
  if (!run || !hasTranscribed(run)) return undefined;
  const { train, valid } = storedSources(run);
  const path = readSnapshot(run).validation === 'dev-split' ? train : valid;
  return path && !PIPE.test(path) && existsSync(path) ? path : undefined;
}

function summaryOf({ splits, validation, vocabulary, labels = [] }: Gathered): string {
  const describe = (split: Split): string => {
    const { root, entries: utterances } = splits[split];
    return `  ${split}  ${formatDuration(samplesIn(utterances) / SAMPLE_RATE)} in ${formatCount(utterances.length, 'utterance')} of ${root}`;
  };
  return [
    vocabulary ? 'Transcribed speech:' : 'Labelled speech:',
    describe('train'),
    describe('valid') + VALIDATION[validation] + (vocabulary ? '' : speakersApart(splits)),
    `  ${vocabulary ? describeVocabulary(vocabulary) : describeLabels(labels, textsOf(splits.train.entries))}`,
  ].join('\n');
}

function describeVocabulary({ tokens, letterCase, punctuation }: Vocabulary): string {
  const rules = `${letterCase === 'keep' ? 'case kept' : `${letterCase} case`}, punctuation ${punctuation === 'keep' ? 'kept' : 'removed'}`;
  return `${formatCount(tokens.length, 'class')} (${rules}): ${listed(tokens)}`;
}

function describeLabels(labels: readonly string[], examples: readonly string[]): string {
  const shown = labels.slice(0, MAX_LABELS_SHOWN).map((label) => {
    return `${JSON.stringify(label)} ${formatCount(examples.filter((other) => other === label).length)}`;
  });
  const more = labels.length > shown.length ? ', …' : '';
  return `${formatCount(labels.length, 'class')}, with the training utterances of each: ${shown.join(', ')}${more}`;
}

/** A classifier that has heard the voices scores far better than it will on new ones. */
function speakersApart(splits: Gathered['splits']): string {
  const [train, valid] = SPLITS.map(
    (split) => new Set(splits[split].entries.map(({ speaker }) => speaker || undefined)),
  );
  if (train.has(undefined) || valid.has(undefined)) return ', speakers not known';
  const shared = [...valid].filter((speaker) => train.has(speaker)).length;
  return `, by ${formatCount(valid.size, 'speaker')}, ${shared > 0 ? formatCount(shared) : 'none'} of them in training`;
}

function* warningsOf({ splits, vocabulary, leftOut }: Gathered, run: string): Generator<string> {
  const kinds = groupBy(leftOut, ({ reason }) => reason.split(':')[0]);
  const lines = [...kinds.values()]
    .slice(0, 10)
    .map((items) => `  ${formatCount(items.length)} like ${items[0].name}: ${items[0].reason}`);
  if (lines.length > 0) yield [`Left out, as listed in ${manifestFiles(run).leftOut}:`, ...lines].join('\n');

  const unknown = vocabulary ? unknownTokens(textsOf(splits.valid.entries), vocabulary) : [];
  if (unknown.length > 0)
    yield `The model cannot write these characters of the validation text, which count as errors: ${listed(unknown)}`;

  const shared = sharedWith(splits.valid.entries, splits.train.entries).size;
  if (shared > 0)
    yield `Validation shares ${formatCount(shared, 'utterance')} with training, so its error rates will be too low.`;
}

/** A combining mark is shown on a dotted circle, as in a character chart. */
function listed(characters: readonly string[]): string {
  const shown = characters.slice(0, MAX_CHARACTERS_SHOWN).map((character) => character.replace(/^\p{M}/u, '◌$&'));
  return shown.join(' ') + (characters.length > shown.length ? ' …' : '');
}
