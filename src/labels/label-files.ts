// Reads labels by offset, and only those that are what labels.json says they are.

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { BinaryFile } from '../formats/tensor-file.js';
import { fingerprintOf } from '../support/digest.js';
import { PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { SPLITS, type Split } from '../support/layout.js';
import { CODEBOOK_FILE, readCodebook } from './codebook.js';
import { BLOCK_LABELS, blockCount } from './label-writer.js';
import {
  type LabelRate,
  type LabelRecord,
  labelCount,
  labelPaths,
  labelsPerFrame,
  readLabelRecord,
  unusableLabels,
} from './record.js';

/** Opening checks this many blocks, evenly spread: all of a few hours. Any block is checked whenever it is read. */
const BLOCKS_CHECKED_AT_ONCE = 1024;

const ZERO = 0x30;

export interface Labels {
  readonly classes: number;
  readonly rate: LabelRate;
  /** The codebook's fingerprint. For imported labels, that of their content. */
  readonly codebook: string;
  /** The labels of each class in this split. */
  readonly counts: number[];
  /** False for an utterance that could not be read when the labels were made. Its line means nothing. */
  has(utterance: number): boolean;
  /** All the labels of an utterance, at their own rate. */
  line(utterance: number): Int32Array;
  /** The labels of `frames` frames of the model, at 50 Hz. */
  read(utterance: number, firstFrame: number, frames: number): Int32Array;
  close(): void;
}

interface LabelledManifest {
  readonly lengths: ArrayLike<number>;
  readonly fingerprint: string;
}

/** The caller closes them. */
export function openLabels(folder: string, split: Split, manifest: LabelledManifest): Labels {
  const record = readLabelRecord(folder);
  if (!record) throw new PretrainError(`${folder} has no finished labels. Make them with \`hubert-pretrain label\`.`);
  checkOrigin(folder, record, split, manifest);
  const { classes, rate, codebook, splits } = record;
  const lineLength = (utterance: number): number => labelCount(manifest.lengths[utterance], rate);
  const firstBlocks = new Uint32Array(manifest.lengths.length + 1);
  for (let i = 0; i < manifest.lengths.length; i++) {
    firstBlocks[i + 1] = firstBlocks[i] + blockCount(lineLength(i));
  }
  const blocks = new Blocks(folder, split, splits[split].index);

  const slice = (utterance: number, first: number, count: number, step: number): Int32Array => {
    if (count > 0 && !(first >= 0 && first + (count - 1) * step < lineLength(utterance))) {
      throw new RangeError(`Utterance ${utterance} has no ${count} labels from ${first} on.`);
    }
    const labels = new Int32Array(count);
    for (let i = 0, place = first; i < count; ) {
      const number = Math.floor(place / BLOCK_LABELS);
      const block = blocks.labels(firstBlocks[utterance] + number);
      const start = number * BLOCK_LABELS;
      for (; i < count && place < start + BLOCK_LABELS; place += step) labels[i++] = block[place - start];
    }
    return labels;
  };
  const unlabelled = new Set(splits[split].unlabelled);
  const step = labelsPerFrame(rate);
  return {
    classes,
    rate,
    codebook,
    counts: splits[split].counts,
    has: (utterance) => !unlabelled.has(utterance),
    line: (utterance) => slice(utterance, 0, lineLength(utterance), 1),
    read: (utterance, firstFrame, frames) => slice(utterance, firstFrame * step, frames, step),
    close: () => blocks.close(),
  };
}

/** A file of finished labels that is gone, or cut short. Text that someone has replaced is neither. */
export function lostLabelFile(folder: string, record: LabelRecord): string | undefined {
  for (const split of SPLITS) {
    const [text, index] = [labelPaths.text(folder, split), labelPaths.index(folder, split)];
    const missing = [text, index].find((path) => !existsSync(path));
    if (missing) return missing;
    const bytes = new Uint8Array(readFileSync(index));
    if (fingerprintOf(bytes) !== record.splits[split].index) return index;
    const entries = new Uint32Array(bytes.buffer);
    const file = new BinaryFile(text);
    try {
      const isShort = file.size < entries.reduce((sum, value, i) => (i % 2 === 0 ? sum + value : sum), 0);
      if (isShort && (file.size === 0 || (file.size >= entries[0] && crc32(file.read(0, entries[0])) === entries[1])))
        return text;
    } finally {
      file.close();
    }
  }
  return undefined;
}

function checkOrigin(folder: string, record: LabelRecord, split: Split, manifest: LabelledManifest): void {
  if (record.splits[split].manifest !== manifest.fingerprint) {
    throw unusableLabels(folder, `The labels in ${folder} were made for another ${split} manifest.`);
  }
  const codebook = join(folder, CODEBOOK_FILE);
  if (existsSync(codebook) && readCodebook(codebook).fingerprint !== record.codebook) {
    throw unusableLabels(folder, `${codebook} is not the codebook that made the labels beside it.`);
  }
  for (const path of [labelPaths.text(folder, split), labelPaths.index(folder, split)]) {
    if (!existsSync(path)) throw unusableLabels(folder, `${path} is missing.`);
  }
}

class Blocks {
  private readonly file: BinaryFile;
  /** For each block, its length in bytes and its CRC-32. */
  private readonly entries: Uint32Array;
  private readonly offsets: Float64Array;
  private readonly parsed = new Int32Array(BLOCK_LABELS);

  constructor(
    private readonly folder: string,
    split: Split,
    fingerprint: string,
  ) {
    const path = labelPaths.index(folder, split);
    const index = new Uint8Array(explained(path, () => readFileSync(path)));
    if (fingerprintOf(index) !== fingerprint) throw this.changed(path);
    this.entries = new Uint32Array(index.buffer);
    const count = this.entries.length / 2;
    this.offsets = new Float64Array(count + 1);
    for (let block = 0; block < count; block++) this.offsets[block + 1] = this.offsets[block] + this.entries[2 * block];

    this.file = new BinaryFile(labelPaths.text(folder, split));
    try {
      if (this.file.size !== this.offsets[count]) throw this.changed(this.file.path);
      for (let block = 0; block < count; block += Math.ceil(count / BLOCKS_CHECKED_AT_ONCE)) this.bytes(block);
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** The result is overwritten by the next call. */
  labels(block: number): Int32Array {
    const bytes = this.bytes(block);
    for (let i = 0, count = 0, value = 0; i < bytes.length; i++) {
      if (bytes[i] >= ZERO) {
        value = 10 * value + bytes[i] - ZERO;
      } else {
        this.parsed[count++] = value;
        value = 0;
      }
    }
    return this.parsed;
  }

  close(): void {
    this.file.close();
  }

  private bytes(block: number): Buffer {
    const bytes = this.file.read(this.offsets[block], this.entries[2 * block]);
    if (crc32(bytes) !== this.entries[2 * block + 1]) throw this.changed(this.file.path);
    return bytes;
  }

  private changed(path: string): PretrainError {
    return unusableLabels(
      this.folder,
      `${path} has been changed or replaced since the labels were made. (Labels of your own come in by --root-path.)`,
    );
  }
}
