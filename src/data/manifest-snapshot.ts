// manifests/corpus.json: what the manifests were made from, and where that lies now. It is written last, so the
// manifests are finished exactly when it exists.

import fs from 'node:fs';
import { join, relative, resolve } from 'node:path';
import { PretrainError } from '../support/errors.js';
import { layout, type Split } from '../support/layout.js';
import { isInside } from '../support/paths.js';
import { readStored, writeStored } from '../support/stored-json.js';

export const DATASETS = ['librispeech', 'librilight', 'folder', 'demo'] as const;
export type Dataset = (typeof DATASETS)[number];

/** A path two ways, so that it holds when the experiment moves alone, or together with the corpus. */
export interface Place {
  /** Absent for a place inside the experiment folder. */
  absolute?: string;
  fromExperiment: string;
}

export interface SplitTotals {
  /** Entries: whole files and segments. */
  utterances: number;
  files: number;
  /** Files that are read from a converted copy. */
  converted: number;
  seconds: number;
  shortestSeconds: number;
  medianSeconds: number;
  longestSeconds: number;
}

export interface PreparedLabels {
  train: string;
  valid: string;
  dictionary?: string;
}

export interface CorpusRecord {
  /** For one of several. */
  name?: string;
  weight?: number;
  dataset: Dataset;
  /** `--root-path`, which may lie above the splits' roots. */
  rootPath: Place;
  validation: 'dev-split' | 'valid-path' | 'held-out' | 'prepared';
  splits: Record<Split, SplitTotals & { root: Place }>;
  /** Whether a list or a split's name chose the audio, so that other files may lie unused among it. */
  chosen?: boolean;
  /** SHA-256 of the segments that `--segments` gave. */
  segments?: string;
  /** The detector, if it cut some recording at its pauses. */
  detector?: string;
}

/** With several corpora, the totals are those of all, and the rest of the first's record is repeated here. */
export interface Snapshot extends CorpusRecord {
  splits: Record<Split, SplitTotals & { root: Place; fingerprint: string }>;
  /** Two or more, in the order of their entries. */
  corpora?: CorpusRecord[];
  balance?: number;
  /** The entries whose audio was found changed at the last start. */
  changed?: Record<Split, number[]>;
  /** The share of the uncut recordings' time that is silent. Absent if none was measured. */
  silentShare?: number;
  /** The label files of a prepared folder, relative to `rootPath`. */
  labels?: PreparedLabels;
  /** The absolute paths in the .tsv files, which are written again when one of these changes. */
  fairseqPaths?: string[];
}

const FORMAT = { name: 'corpus', version: 3 };

export function corporaOf(snapshot: Snapshot): CorpusRecord[] {
  return snapshot.corpora ?? [snapshot];
}

interface ManifestFiles {
  snapshot: string;
  leftOut: string;
  journal: string;
  rechecked: string;
  speech: string;
  verdicts(split: Split): string;
  entries(split: Split): string;
  fairseq(split: Split): string;
}

export function manifestFiles(expDir: string): ManifestFiles {
  const folder = layout.manifests(expDir);
  return {
    snapshot: join(folder, 'corpus.json'),
    leftOut: join(folder, 'left-out.tsv'),
    journal: join(folder, 'checked.jsonl'),
    rechecked: join(folder, 'rechecked.jsonl'),
    speech: join(folder, 'speech.jsonl'),
    verdicts: (split) => join(folder, `${split}.verdicts`),
    entries: (split) => join(folder, `${split}.entries`),
    fairseq: (split) => join(folder, `${split}.tsv`),
  };
}

export function hasManifests(expDir: string): boolean {
  return fs.existsSync(manifestFiles(expDir).snapshot);
}

export function readSnapshot(expDir: string): Snapshot {
  if (!hasManifests(expDir)) {
    throw new PretrainError(
      `${expDir} has no manifests. Check --exp-dir, or make them with: hubert-pretrain manifest --dataset NAME ` +
        `--root-path DIR --exp-dir ${expDir}`,
    );
  }
  return readStored<Snapshot>(manifestFiles(expDir).snapshot, FORMAT);
}

export function writeSnapshot(expDir: string, snapshot: Snapshot): void {
  writeStored(manifestFiles(expDir).snapshot, FORMAT, snapshot);
}

/** The label files that came with a corpus prepared for torchaudio or fairseq. Their lines match the manifests'. */
export function preparedLabels(expDir: string): PreparedLabels | undefined {
  const { labels, rootPath } = readSnapshot(expDir);
  if (!labels) return undefined;
  const inFolder = (name: string): string => join(locate(expDir, rootPath), name);
  const { train, valid, dictionary } = labels;
  return { train: inFolder(train), valid: inFolder(valid), ...(dictionary && { dictionary: inFolder(dictionary) }) };
}

export function placeOf(expDir: string, path: string): Place {
  const fromExperiment = relative(expDir, path);
  return isInside(expDir, path) ? { fromExperiment } : { absolute: resolve(path), fromExperiment };
}

export function locate(expDir: string, { absolute, fromExperiment }: Place): string {
  const nearby = resolve(expDir, fromExperiment);
  return absolute && (fs.existsSync(absolute) || !fs.existsSync(nearby)) ? absolute : nearby;
}
