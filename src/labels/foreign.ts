// Label files that users bring: a line of class numbers for each utterance, as fairseq and torchaudio write them.

import { PretrainError } from '../support/errors.js';
import { formatCount } from '../support/format.js';
import { FRAME_WINDOW, SAMPLE_RATE } from '../support/frames.js';
import { type Line, lineError, readLines } from '../support/text.js';
import { LABEL_RATES, type LabelRate, labelCount, MAX_CLASSES } from './record.js';

/** Other feature extractors pad a little more or less. fairseq allows as much. */
const TOLERANCE_SECONDS = 0.1;

const LINES_FOR_RATE = 100;
const [ZERO, SPACE] = [0x30, 0x20];

export interface ForeignFile {
  path: string;
  /** Those of its manifest, in samples. */
  lengths: ArrayLike<number>;
  name(utterance: number): string;
}

export interface ClassLimit {
  classes: number;
  /** Ends the sentence "class 500 is too large: …". */
  reason: string;
}

export const NO_CLASS_LIMIT: ClassLimit = {
  classes: MAX_CLASSES,
  reason: `the limit is ${formatCount(MAX_CLASSES, 'class')}. Check that the line holds labels and nothing else.`,
};

/** The rate that more of the first lines are nearer to. Whether they do fit it is checked when they are read. */
export function inferRate(file: ForeignFile): LabelRate {
  const [slow, fast] = LABEL_RATES;
  let votesForFast = 0;
  for (const [utterance, line] of pairedLines(file)) {
    const count = line ? wordsOf(line).length : 0;
    const misfit = (rate: LabelRate): number => Math.abs(count - labelCount(file.lengths[utterance], rate));
    votesForFast += Math.sign(misfit(slow) - misfit(fast));
    if (utterance + 1 === Math.min(LINES_FOR_RATE, file.lengths.length)) break;
  }
  return votesForFast > 0 ? fast : slow;
}

/** Each utterance with its line. One that is shorter than a frame has none if such lines are blank in this file. */
function* pairedLines(file: ForeignFile): Generator<[number, Line | undefined]> {
  const { path, lengths } = file;
  const lines = readLines(path);
  let shortAreBlank: boolean | undefined;
  try {
    for (let utterance = 0; utterance < lengths.length; utterance++) {
      const short = lengths[utterance] < FRAME_WINDOW;
      if (short) shortAreBlank ??= lineCount(path) < lengths.length;
      const next = short && shortAreBlank ? undefined : lines.next();
      if (next?.done) throw wrongLineCount(file);
      yield [utterance, next?.value];
    }
    if (!lines.next().done) throw wrongLineCount(file);
  } finally {
    lines.return(undefined);
  }
}

function lineCount(path: string): number {
  let lines = 0;
  for (const _ of readLines(path)) lines++;
  return lines;
}

/** The number of classes in a fairseq dictionary, whose lines hold a class and a count. */
export function dictionaryLimit(path: string): ClassLimit {
  let classes = 0;
  for (const { number, text } of readLines(path)) {
    const id = Number(/^\s*(\d+)(\s|$)/.exec(text)?.[1]);
    if (!(id < MAX_CLASSES)) {
      throw lineError(path, number, `a line must start with a class number below ${MAX_CLASSES}, as in "7 1".`);
    }
    classes = Math.max(classes, id + 1);
  }
  if (classes === 0) throw new PretrainError(`${path} lists no classes. Remove it, or give --num-classes.`);
  return { classes, reason: `${path} lists classes 0 to ${classes - 1}. Correct it, or give --num-classes.` };
}

export interface ForeignLine {
  /** Exactly one for each frame. Overwritten by the next line. */
  labels: Uint16Array;
  /** Whether its end was cut, or its last label repeated, to make it so. */
  adjusted: boolean;
}

export function* readForeignLabels(file: ForeignFile, rate: LabelRate, limit: ClassLimit): Generator<ForeignLine> {
  const { path, lengths } = file;
  const tolerance = TOLERANCE_SECONDS * rate;
  let labels = new Uint16Array();
  for (const [utterance, line = { number: 0, text: '' }] of pairedLines(file)) {
    if (labels.length < line.text.length + tolerance) labels = new Uint16Array(2 * (line.text.length + tolerance));
    const [count, expected] = [parseLine(path, line, limit, labels), labelCount(lengths[utterance], rate)];
    if (Math.abs(count - expected) > tolerance) {
      // A missing or extra line shifts all that follow, and is the likelier cause.
      const shifted = lineCount(path) !== lengths.length;
      throw shifted ? wrongLineCount(file, line.number) : wrongLength(file, line, utterance, count, rate);
    }
    labels.fill(labels[count - 1], count, expected);
    yield { labels: labels.subarray(0, expected), adjusted: count !== expected };
  }
}

function parseLine(path: string, line: Line, limit: ClassLimit, labels: Uint16Array): number {
  // Bytes are quicker to parse than a string.
  const bytes = Buffer.from(line.text.replace(/[^\S ]/g, ' '));
  const { classes } = limit;
  const end = bytes.length;
  let count = 0;
  for (let i = 0; i < end; i++) {
    if (bytes[i] === SPACE) continue;
    let value = 0;
    for (; i < end && bytes[i] !== SPACE; i++) {
      const digit = bytes[i] - ZERO;
      value = 10 * value + digit;
      if (digit >>> 0 > 9 || value >= classes) throw badLabel(path, line, count, limit);
    }
    labels[count++] = value;
  }
  return count;
}

function wordsOf({ text }: Line): string[] {
  return text.trim().split(/\s+/);
}

function badLabel(path: string, line: Line, place: number, limit: ClassLimit): PretrainError {
  const word = wordsOf(line)[place];
  const shown = word.length > 30 ? `${word.slice(0, 30)}…` : word;
  const problem = /^\d+$/.test(word)
    ? `class ${shown} is too large: ${limit.reason}`
    : `${JSON.stringify(shown)} is not a class number. A line holds whole numbers from 0, parted by spaces, and no name.`;
  return lineError(path, line.number, problem);
}

function wrongLineCount({ path, lengths }: ForeignFile, firstMisfit?: number): PretrainError {
  const lines = lineCount(path);
  const hint = firstMisfit ? ` The first that does not fit its audio is line ${firstMisfit}.` : '';
  return new PretrainError(
    `${path} has ${formatCount(lines, 'line')} of labels, and its manifest has ${formatCount(lengths.length, 'utterance')}.` +
      `${hint} Use the labels that were made for this manifest, with one line for each utterance and no header.`,
  );
}

function wrongLength(file: ForeignFile, line: Line, utterance: number, count: number, rate: LabelRate): PretrainError {
  const samples = file.lengths[utterance];
  return lineError(
    file.path,
    line.number,
    `it has ${formatCount(count, 'label')}, and ${file.name(utterance)} (${(samples / SAMPLE_RATE).toFixed(2)} s) ` +
      `needs ${formatCount(labelCount(samples, rate))} at ${rate} Hz. Use labels that were made for this manifest, in ` +
      'its order, all at 50 Hz or all at 100 Hz, and with repeats kept.',
  );
}
