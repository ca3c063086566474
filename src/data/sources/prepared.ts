// A corpus that torchaudio's or fairseq's scripts have prepared. Its labels match its manifests line by line, so every
// line is kept, in order, and its length is believed.

import { dirname, join, resolve } from 'node:path';
import { firstOf } from '../../support/collections.js';
import { PretrainError, unless } from '../../support/errors.js';
import type { Split } from '../../support/layout.js';
import { statOf } from '../../support/paths.js';
import { lineError } from '../../support/text.js';
import type { Entry } from '../manifest.js';
import type { Dataset, PreparedLabels } from '../manifest-snapshot.js';
import { Files } from './files.js';

export interface Prepared {
  folder: string;
  manifests: Record<Split, string>;
  /** Relative to `folder`. */
  labels?: PreparedLabels;
}

/** A path, its samples and, in the manifests that we write for segments, an offset. */
const ENTRY = /^\t*([^\t]*[^\t ]) *\t[\t ]*"?(\d[\d.eE+]*)"?(?: *\t *"?(\d+)"?)?[\t "]*$/;
const SPACED_ENTRY = /^([^\t]*[^\t ]) +(\d+)$/;
const FORM = 'Line 1 is the folder of the audio, and each other line is a path, a tab and a number of samples.';

export function findPrepared(folder: string, dataset: Dataset): Prepared | undefined {
  const first = (...names: string[]): string | undefined => names.find((name) => statOf(join(folder, name))?.isFile());
  const prefixed = (split: string): string[] =>
    [dataset, 'librispeech', 'librilight'].map((corpus) => `tsv/${corpus}_${split}.tsv`);
  const train = first(...prefixed('train'), 'train.tsv');
  if (!train) return undefined;
  const [trainLabels, validLabels] = train.startsWith('tsv/')
    ? [first('label/label_train.pt'), first('label/label_valid.pt')]
    : [first('train.km'), first(first('valid.tsv') ? 'valid.km' : 'dev.km')];
  // Other corpora, such as Common Voice, have a train.tsv of their own, which starts with a row of headings.
  if (train === 'train.tsv' && !trainLabels && !startsAsManifest(join(folder, train))) return undefined;

  const validName = train.replace('train.tsv', 'valid.tsv');
  const valid = first(validName, train.replace('train.tsv', 'dev.tsv'));
  if (!valid) throw new PretrainError(`${folder} has ${train} and no ${validName}. Add it: training needs both.`);
  if (!trainLabels !== !validLabels) {
    throw new PretrainError(
      `${folder} has ${trainLabels ?? validLabels} and no labels for the other split. Add them, or move that file ` +
        'away to have labels made for both.',
    );
  }
  const dictionary = first('dict.km.txt', 'label/dict.km.txt');
  return {
    folder,
    manifests: { train: join(folder, train), valid: join(folder, valid) },
    labels: trainLabels && validLabels ? { train: trainLabels, valid: validLabels, dictionary } : undefined,
  };
}

export function* preparedEntries(manifest: string, files = new Files()): Generator<Entry> {
  let count = 0;
  for (const { number, text } of files.lines(manifest)) {
    if (count++ === 0) continue;
    const [, name, samples, offset] = ENTRY.exec(text) ?? SPACED_ENTRY.exec(text) ?? [];
    // A point with three digits after it may group thousands.
    if (!Number.isInteger(Number(samples)) || /\.\d{3}$/.test(samples))
      throw lineError(manifest, number, `this is not a path and a number of samples. ${FORM}`);
    if (Number(samples) + Number(offset ?? 0) >= 2 ** 31) {
      throw lineError(manifest, number, `${samples} samples is longer than a recording may be (36 hours).`);
    }
    yield {
      name: unquoteCell(name),
      samples: Number(samples),
      offset: offset === undefined ? undefined : Number(offset),
    };
  }
  if (count < 2) throw new PretrainError(`${manifest} lists no audio, and training needs both splits. ${FORM}`);
}

/**
 * The folder that a manifest's first line names. torchaudio writes it as it was typed, relative to a working folder
 * that it does not record, so it is looked for from the prepared folder upwards.
 */
export function audioRoot(folder: string, manifest: string, files = new Files()): string {
  const [head] = files.lines(manifest);
  if (head && /\S\s*\t[\s"]*[^\s"]/.test(head.text))
    throw lineError(manifest, head.number, `this is not a folder. ${FORM}`);
  const [entry] = preparedEntries(manifest, files);
  const named = unquoteCell(head.text.trim().split('\t')[0].trim());
  const bases = [folder];
  while (bases.at(-1) !== dirname(bases.at(-1) as string)) bases.push(dirname(bases.at(-1) as string));
  const places = [folder, '.', ...bases].map((base) => resolve(base, named));
  const root =
    [...places, folder].find((place) => files.exists(resolve(place, entry.name))) ??
    places.find((place) => files.exists(place));
  if (root) return root;
  throw lineError(manifest, head.number, `the folder ${named} does not exist. Put the audio's folder there.`);
}

/** The line of a manifest that holds an entry. */
export function lineOfEntry(manifest: string, index: number, files = new Files()): number {
  let entry = -1;
  for (const { number } of files.lines(manifest)) if (entry++ === index) return number;
  return 0;
}

/** Spreadsheets quote a cell that has a comma or a quote in it. */
function unquoteCell(cell: string): string {
  return cell.length > 1 && cell.startsWith('"') && cell.endsWith('"') ? cell.slice(1, -1).replaceAll('""', '"') : cell;
}

export function startsAsManifest(path: string, files = new Files()): boolean {
  const [root, entry] = unless(PretrainError, () => firstOf(files.lines(path), 2)) ?? [];
  return entry !== undefined && !root.text.trim().includes('\t') && ENTRY.test(entry.text);
}
