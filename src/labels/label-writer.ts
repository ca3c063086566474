// Writes a split's labels as fairseq's text, with the index that lets them be read by offset and checked.

import { crc32 } from 'node:zlib';
import { bytesOf } from '../formats/tensor-file.js';
import { fingerprintOf } from '../support/digest.js';
import { AtomicFile, writeAtomically } from '../support/files.js';
import type { Split } from '../support/layout.js';
import { labelPaths, type SplitRecord } from './record.js';

/** The index has an entry for each run of this many labels of a line, so that an hours-long line is never read whole. */
export const BLOCK_LABELS = 4096;

const BUFFER_BYTES = 1 << 20;
const MAX_BLOCK_BYTES = 6 * BLOCK_LABELS + 8;
const [SPACE, NEWLINE] = [0x20, 0x0a];

/** The empty line of an utterance shorter than a frame is a block too. */
export function blockCount(labels: number): number {
  return Math.max(1, Math.ceil(labels / BLOCK_LABELS));
}

/** Call `discard` in a `finally`. */
export class LabelWriter {
  private readonly file: AtomicFile;
  private readonly buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  private readonly view = new DataView(this.buffer.buffer);
  private used = 0;
  /** For each block, its length in bytes and its CRC-32. */
  private readonly entries: number[] = [];
  private readonly counts: Float64Array;
  private readonly unlabelled: number[] = [];
  private lines = 0;
  /** Each class's digits and a space, as two little-endian words, and how many bytes that is. */
  private readonly words: Uint32Array;
  private readonly widths: Uint8Array;

  constructor(
    private readonly folder: string,
    private readonly split: Split,
    classes: number,
  ) {
    this.counts = new Float64Array(classes);
    this.words = new Uint32Array(2 * classes);
    const spellings = Buffer.from(this.words.buffer).fill(SPACE);
    this.widths = Uint8Array.from({ length: classes }, (_, c) => spellings.write(String(c), 8 * c) + 1);
    this.file = new AtomicFile(labelPaths.text(folder, split));
  }

  /** The next utterance's labels. */
  append(labels: Uint16Array): void {
    const blocks = blockCount(labels.length);
    for (let block = 0; block < blocks; block++) {
      this.appendBlock(labels.subarray(block * BLOCK_LABELS, (block + 1) * BLOCK_LABELS), block === blocks - 1);
    }
    this.lines++;
  }

  /** A placeholder line, which keeps the file in step with its manifest. */
  appendUnlabelled(count: number): void {
    this.unlabelled.push(this.lines);
    this.append(new Uint16Array(count));
    this.counts[0] -= count;
  }

  commit(manifest: string): SplitRecord {
    this.flush();
    this.file.commit();
    const index = bytesOf(Uint32Array.from(this.entries));
    writeAtomically(labelPaths.index(this.folder, this.split), index);
    return { manifest, index: fingerprintOf(index), counts: [...this.counts], unlabelled: this.unlabelled };
  }

  discard(): void {
    this.file.discard();
  }

  private appendBlock(labels: Uint16Array, endsLine: boolean): void {
    if (this.used + MAX_BLOCK_BYTES > BUFFER_BYTES) this.flush();
    const { view, words, widths, counts } = this;
    let end = this.used;
    for (let i = 0; i < labels.length; i++) {
      const label = labels[i];
      view.setUint32(end, words[2 * label], true);
      view.setUint32(end + 4, words[2 * label + 1], true);
      end += widths[label];
      counts[label]++;
    }
    if (labels.length === 0) end++;
    if (endsLine) this.buffer[end - 1] = NEWLINE;
    this.entries.push(end - this.used, crc32(this.buffer.subarray(this.used, end)));
    this.used = end;
  }

  private flush(): void {
    this.file.write(this.buffer.subarray(0, this.used));
    this.used = 0;
  }
}
