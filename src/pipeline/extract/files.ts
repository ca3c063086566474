// A file for each recording: features as NAME.npy, or units as NAME.km. Several calls may share the folder.

import fs from 'node:fs';
import { join } from 'node:path';
import { npyHeader } from '../../formats/npy.js';
import { bytesOf } from '../../formats/tensor-file.js';
import { namesIn } from '../../support/files.js';
import { appendBatch, readBatches } from '../../support/journal.js';
import { type Inputs, Outputs } from '../../support/outputs.js';
import { WrittenRecord } from '../../support/written.js';
import { type Draft, type Entry, HIDDEN_FOLDER, type Store, type Writer } from './store.js';

export type FileFormat = 'npy' | 'km';

interface FileEntry extends Entry {
  /** Of the output. */
  size: number;
  modified?: number;
  /** Orders the entries of different ranks. */
  time: number;
}

export class FileStore implements Store {
  readonly written = new Map<string, FileEntry & { file: string }>();
  private readonly journal: string;
  private readonly outputs: Outputs;

  constructor(
    private readonly folder: string,
    private readonly shape: { format: FileFormat; pool?: 'mean' },
    /** All that decides the values, apart from the audio. */
    private readonly request: unknown,
    { rank, overwrite }: Writer,
  ) {
    const { format } = shape;
    this.outputs = new Outputs({ flag: '--output', overwrite }, { record: new WrittenRecord(folder, HIDDEN_FOLDER) });
    const hidden = join(folder, HIDDEN_FOLDER);
    this.journal = join(hidden, `${format}-rank-${rank}`);
    for (const journal of namesIn(hidden).filter((name) => name.startsWith(`${format}-rank-`))) {
      for (const entry of readBatches<FileEntry>(join(hidden, journal))) {
        if (entry.time < (this.written.get(entry.name)?.time ?? 0)) continue;
        this.written.set(entry.name, { ...entry, file: this.fileOf(entry.name) });
      }
    }
    for (const { name, file, size, modified } of this.written.values()) {
      const found = fs.statSync(file, { throwIfNoEntry: false });
      if (found?.size !== size || (overwrite && found.mtimeMs !== modified)) this.written.delete(name);
    }
  }

  check(names: readonly string[], inputs: Inputs): void {
    this.outputs.check(
      names.map((name) => [this.fileOf(name), this.request]),
      inputs,
    );
  }

  fileOf(name: string): string {
    return join(this.folder, `${name}.${this.shape.format}`);
  }

  begin(name: string, frames: number, width: number): Draft {
    if (!this.shape.pool) return this.open(name, npyHeader(frames, width));
    const [file, sums] = [this.open(name, frames > 0 ? npyHeader(width) : npyHeader(0)), new Float64Array(width)];
    return {
      ...file,
      write(values): void {
        for (let i = 0; i < values.length; i++) sums[i % width] += values[i];
      },
      finish(entry, position): object {
        if (frames > 0) file.write(Float32Array.from(sums, (sum) => sum / frames));
        return file.finish(entry, position);
      },
    };
  }

  private open(name: string, header: Buffer): Draft {
    const path = this.fileOf(name);
    const file = this.outputs.open(path, this.request);
    const isText = this.shape.format === 'km';
    let parts = 0;
    return {
      write(values): void {
        if (!isText && parts === 0) file.write(header);
        file.write(isText ? `${parts > 0 ? ' ' : ''}${values.join(' ')}` : bytesOf(values));
        parts++;
      },
      finish(entry): FileEntry {
        if (isText) file.write('\n');
        else if (parts === 0) file.write(header);
        file.commit();
        const { size, mtimeMs } = fs.statSync(path);
        return { ...entry, size, modified: mtimeMs, time: Date.now() };
      },
      discard: () => file.discard(),
    };
  }

  record(batch: readonly object[]): void {
    appendBatch(this.journal, batch);
  }

  async seal(): Promise<undefined> {
    return undefined;
  }
}
