// What a corpus holds and what was left out of it, for the terminal and the report.

import fs from 'node:fs';
import { unescapeFormula } from '../formats/tsv.js';
import type { Monitor } from '../support/events.js';
import { formatCount, formatDuration, formatPercent } from '../support/format.js';
import { bySplit, layout, type Split } from '../support/layout.js';
import { readLines } from '../support/text.js';
import { sharesOf } from './balance.js';
import { quoteName, unquoteName } from './manifest.js';
import {
  type CorpusRecord,
  type Dataset,
  locate,
  manifestFiles,
  readSnapshot,
  type Snapshot,
  type SplitTotals,
} from './manifest-snapshot.js';
import type { LeftOut } from './sources/source.js';

export interface CorpusSummary {
  dataset: Dataset;
  rootPath: string;
  /** The demo's speech is made by a program. */
  synthetic: boolean;
  /** Where the validation set comes from. */
  validation: Snapshot['validation'];
  splits: Record<Split, SplitTotals>;
  /** Present with two or more. A share is of the audio that training draws. */
  corpora?: (Pick<CorpusSummary, 'rootPath' | 'validation' | 'splits'> & {
    name: string;
    weight: number;
    share: number;
  })[];
  silentShare?: number;
  /** Names are relative to the corpus root, or start with `/valid/` for files below --valid-path. With several corpora, `/NAME/` comes first. */
  leftOut: LeftOut[];
}

/** Read speech with its pauses stays well below this. */
const MUCH_SILENCE = 0.4;
const LEFT_OUT_SHOWN = 3;

const VALIDATION: Record<Snapshot['validation'], string> = {
  'dev-split': 'the dev split',
  'valid-path': 'from --valid-path',
  'held-out': 'held out',
  prepared: 'as prepared',
};

export function readCorpusSummary(expDir: string): CorpusSummary {
  const snapshot = readSnapshot(expDir);
  const summarize = (corpus: CorpusRecord): Pick<CorpusSummary, 'rootPath' | 'validation' | 'splits'> => ({
    rootPath: locate(expDir, corpus.rootPath),
    validation: corpus.validation,
    splits: bySplit((split) => {
      const { root: _root, fingerprint: _fingerprint, ...totals } = corpus.splits[split] as Snapshot['splits'][Split];
      return totals;
    }),
  });
  const { dataset, corpora, silentShare } = snapshot;
  const shares = sharesOf(snapshot);
  return {
    dataset,
    synthetic: dataset === 'demo',
    ...summarize(snapshot),
    corpora: corpora?.map((corpus, i) => ({
      name: `${corpus.name}`,
      weight: corpus.weight ?? 1,
      share: shares[i],
      ...summarize(corpus),
    })),
    silentShare,
    leftOut: readLeftOut(expDir),
  };
}

export function readLeftOut(expDir: string): LeftOut[] {
  const path = manifestFiles(expDir).leftOut;
  if (!fs.existsSync(path)) return [];
  return Array.from(readLines(path), ({ text }) => {
    const [name, reason = ''] = text.split('\t').map(unescapeFormula);
    return { name: unquoteName(name), reason };
  }).slice(1);
}

export function reportCorpus(summary: CorpusSummary, expDir: string, monitor: Monitor): void {
  const { splits, leftOut, silentShare = 0 } = summary;
  const converted = splits.train.converted + splits.valid.converted;
  const lines = [
    ...(summary.corpora?.flatMap(({ name, rootPath, share, ...corpus }) => {
      const passes = (share * splits.train.seconds) / corpus.splits.train.seconds;
      const drawn = `${formatPercent(share)} of the audio drawn, ${passes.toPrecision(2)} passes in an epoch`;
      return [`Corpus ${name}: ${rootPath} (${drawn})`, ...describeSplits(corpus)];
    }) ?? [
      summary.synthetic
        ? 'Corpus: synthetic speech, made for the demo. A model trained on it is of no use on real speech.'
        : `Corpus: ${summary.rootPath}`,
      ...describeSplits(summary),
    ]),
    ...(converted > 0
      ? [`  Converted to 16 kHz mono in ${layout.audioCache(expDir)}: ${formatCount(converted, 'file')}`]
      : []),
  ];
  monitor.report({ type: 'note', message: lines.join('\n') });
  if (leftOut.length > 0) monitor.report({ type: 'warning', message: describeLeftOut(leftOut, expDir) });
  if (silentShare >= MUCH_SILENCE) {
    const message =
      `${formatPercent(silentShare)} of this audio is silent (under -60 dBFS), and the model will spend its time and ` +
      'classes on that. Only recordings over a minute are cut at pauses. For others, list the speech in --segments.';
    monitor.report({ type: 'warning', message });
  }
}

function describeSplits({ splits, validation }: Pick<CorpusSummary, 'splits' | 'validation'>): string[] {
  return [`  train  ${describe(splits.train)}`, `  valid  ${describe(splits.valid)} (${VALIDATION[validation]})`];
}

function describe({ seconds, utterances, files, shortestSeconds, medianSeconds, longestSeconds }: SplitTotals): string {
  const segments = utterances > files ? `${formatCount(utterances, 'segment')} of ` : '';
  const [shortest, median, longest] = [shortestSeconds, medianSeconds, longestSeconds].map(formatDuration);
  const lengths = utterances > 1 ? `, from ${shortest} to ${longest}, median ${median}` : '';
  // Corpora are known by their hours, however many.
  const total = seconds < 10 * 3600 ? formatDuration(seconds) : `${formatCount(seconds / 3600)} h`;
  return `${total} in ${segments}${formatCount(files, 'file')}${lengths}`;
}

function describeLeftOut(leftOut: LeftOut[], expDir: string): string {
  const counts = new Map<string, number>();
  for (const { reason } of leftOut) {
    // A reason starts with its kind, or is a sentence on why the file cannot be read.
    const [start] = reason.split(':');
    const kind = start.split(' ').length > 4 || start.startsWith('it ') ? 'unreadable' : start;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
  }
  const kinds = Array.from(counts, ([kind, count]) => `${formatCount(count)} ${kind}`).join(', ');
  const examples = leftOut.slice(0, LEFT_OUT_SHOWN).map(({ name, reason }) => `\n  ${quoteName(name)}: ${reason}`);
  return `Left out: ${kinds}. ${manifestFiles(expDir).leftOut} lists each with its reason.${examples.join('')}`;
}
