// The data of a fine-tuning run, in its folder: manifests as in pretraining, and a line of text for each entry.

import { existsSync, readFileSync } from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { damaged } from '../../formats/tensor-file.js';
import { sha256 } from '../../support/digest.js';
import type { Monitor } from '../../support/events.js';
import { explained, writeAtomically } from '../../support/files.js';
import { bySplit, layout, SPLITS, type Split } from '../../support/layout.js';
import { statOf } from '../../support/paths.js';
import { readStored, writeStored } from '../../support/stored-json.js';
import { changedRecordings, restoreCopies } from '../corpus/recheck.js';
import type { Stretch } from '../corpus/same-audio.js';
import { type Entry, readManifests, StoredManifest } from '../manifest.js';
import { locate, type Place, placeOf, readSnapshot, writeSnapshot } from '../manifest-snapshot.js';
import { recordSplits } from '../manifest-writer.js';
import type { DataOptions, Gathered } from './gather.js';
import type { Symbols } from './targets.js';

const FORMAT = { name: 'transcripts', version: 1 };
const INHERITED = { name: 'inherited-audio', version: 1 };

type TextFile = Split | 'model-labelled';

interface TranscriptRecord extends Symbols {
  /** `--valid`, if it was given. */
  validPath?: Place;
  /** How many training entries, the last, have text that a model wrote. It is in a file of its own. */
  modelLabelled?: number;
  /** SHA-256 of each text file. */
  texts: Partial<Record<TextFile, string>>;
}

type TextEntry = Entry & { text: string };

export interface TranscribedSplit {
  manifest: StoredManifest;
  texts: string[];
}

const recordPath = (run: string): string => join(layout.manifests(run), 'transcripts.json');
const inheritedPath = (run: string): string => join(layout.manifests(run), 'inherited.json');
const textPath = (run: string, name: TextFile): string => join(layout.manifests(run), `${name}.txt`);

export async function writeTranscribed(
  run: string,
  { splits, validation, validPath, vocabulary, labels, leftOut }: Gathered,
  { train, trained }: DataOptions,
  monitor: Monitor,
  modelLabelled: readonly TextEntry[] = [],
): Promise<void> {
  const all = { ...splits, train: { ...splits.train, entries: [...splits.train.entries, ...modelLabelled] } };
  const totals = await recordSplits(run, all, leftOut, monitor);
  const texts: TranscriptRecord['texts'] = {};
  const write = (name: TextFile, entries: readonly TextEntry[]): void => {
    const lines = entries.map(({ text }) => `${text}\n`).join('');
    writeAtomically(textPath(run, name), lines);
    texts[name] = sha256(lines);
  };
  for (const split of SPLITS) write(split, splits[split].entries);
  if (modelLabelled.length > 0) write('model-labelled', modelLabelled);
  if (trained) writeStored(inheritedPath(run), INHERITED, { stretches: trained });
  writeSnapshot(run, { dataset: 'folder', rootPath: placeOf(run, train), validation, splits: totals });
  const record: TranscriptRecord = {
    vocabulary,
    labels,
    validPath: validPath ? placeOf(run, validPath) : undefined,
    modelLabelled: modelLabelled.length || undefined,
    texts,
  };
  writeStored(recordPath(run), FORMAT, record);
}

export function openTranscribed(run: string, split: Split): TranscribedSplit {
  const manifest = new StoredManifest(run, split, readSnapshot(run));
  const more = split === 'train' && modelLabelledCount(run) > 0 ? readTexts(run, 'model-labelled') : [];
  return { manifest, texts: readTexts(run, split).concat(more) };
}

export function modelLabelledCount(run: string): number {
  return (hasTranscribed(run) && readRecord(run).modelLabelled) || 0;
}

/** A split's entries, by who wrote their text. */
export function storedEntries(run: string, split: Split): Record<'given' | 'modelLabelled', TextEntry[]> {
  const { manifest, texts } = openTranscribed(run, split);
  const entries = texts.map((text, i) => ({ ...manifest.entry(i), text }));
  const count = entries.length - (split === 'train' ? modelLabelledCount(run) : 0);
  return { given: entries.slice(0, count), modelLabelled: entries.slice(count) };
}

/** Whether the audio or the texts differ from the run's, whatever their files are called. */
export function hasOtherData(run: string, { splits }: Gathered): boolean {
  const contentOf = (entries: readonly TextEntry[]): string =>
    entries
      .map(({ checksum, offset, samples, text }) => `${checksum} ${offset} ${samples} ${text}`)
      .sort()
      .join('\n');
  return SPLITS.some((split) => contentOf(splits[split].entries) !== contentOf(storedEntries(run, split).given));
}

function readTexts(run: string, split: TextFile): string[] {
  const path = textPath(run, split);
  const lines = explained(path, () => readFileSync(path, 'utf8'));
  if (sha256(lines) === readRecord(run).texts?.[split]) return lines.split('\n').slice(0, -1);
  throw damaged(path, 'it was changed after it was written');
}

function readRecord(run: string): TranscriptRecord {
  return readStored<TranscriptRecord>(recordPath(run), FORMAT);
}

export function storedSymbols(run: string): Symbols {
  const { vocabulary, labels } = readRecord(run);
  return { vocabulary, labels };
}

export function hasTranscribed(run: string): boolean {
  return existsSync(recordPath(run));
}

/** What the run's starting model had been fine-tuned on. Runs of release 0.2 and before do not say. */
export function inheritedAudio(run: string): Stretch[] | undefined {
  const path = inheritedPath(run);
  return existsSync(path) ? readStored<{ stretches: Stretch[] }>(path, INHERITED).stretches : undefined;
}

export function storedPlaces(run: string): NonNullable<DataOptions['begunAt']> {
  const places = bySplit((split) => new Map(storedEntries(run, split).given.map((entry, i) => [keyOf(entry), i])));
  return (split, entry) => places[split].get(keyOf(entry));
}

function keyOf({ name, channel, offset, samples }: Entry): string {
  return `${channel} ${offset} ${samples} ${name}`;
}

/** Where --train and --valid lie now, if they have moved together with the experiment or not at all. */
export function storedSources(run: string): Pick<DataOptions, 'train' | 'valid'> {
  const { validPath } = readRecord(run);
  return { train: locate(run, readSnapshot(run).rootPath), valid: validPath ? locate(run, validPath) : null };
}

/** Points the stored entries at these sources, if their audio is there and as it was. Tells whether it is. */
export async function followSources(
  run: string,
  now: Pick<DataOptions, 'train' | 'valid'>,
  monitor: Monitor,
): Promise<boolean> {
  const [stored, before] = [readSnapshot(run), storedSources(run)];
  if (!now.valid !== !before.valid) return false;
  const splits = bySplit((split) => {
    const way = relative(before[split] ?? before.train, locate(run, stored.splits[split].root));
    return { ...stored.splits[split], root: placeOf(run, resolve(now[split] ?? now.train, way)) };
  });
  const snapshot = { ...stored, rootPath: placeOf(run, now.train), splits };
  const [manifests, moved] = [readManifests(run, snapshot), !isDeepStrictEqual(now, before)];
  await restoreCopies(manifests, run, monitor);
  const isThere = (manifest: StoredManifest): boolean =>
    manifest.lengths.every((_, index) => statOf(manifest.span(index).path));
  if (!Object.values(manifests).every(isThere)) return false;
  if ((await changedRecordings(manifests, run, monitor, moved ? 0 : undefined)).length > 0) return false;
  writeSnapshot(run, snapshot);
  writeStored(recordPath(run), FORMAT, {
    ...readRecord(run),
    validPath: now.valid ? placeOf(run, now.valid) : undefined,
  });
  return true;
}

/** The first way in which a split's utterances differ from those that the run started with. */
export function differenceFrom(
  run: string,
  split: Split,
  { root, entries: utterances }: Gathered['splits'][Split],
): string | undefined {
  const before = storedEntries(run, split).given;
  const [old, now] = [new Set(before.map(keyOf)), new Map(utterances.map((entry) => [keyOf(entry), entry]))];
  for (const entry of before) {
    const { name, offset, samples, checksum, text } = entry;
    const found = now.get(keyOf(entry)) ?? utterances.find((other) => other.name === name && other.offset === offset);
    const path = resolve(root, name);
    if (!found) return `${path} is no longer in it, or can no longer be used`;
    if (found.text !== text) return `${path} has another text`;
    if (found.samples !== samples || found.checksum !== checksum) return `${path} has other audio`;
  }
  const added = utterances.find((entry) => !old.has(keyOf(entry)));
  return added && `${resolve(root, added.name)} is new`;
}
