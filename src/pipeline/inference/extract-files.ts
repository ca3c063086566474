// A file for each recording: features as NAME.npy, or units as NAME.km. Several calls may share the folder.
import fs from 'node:fs';
import { join } from 'node:path';
import { npyHeader } from '../../formats/npy.js';
import { bytesOf } from '../../formats/tensor-file.js';
import { AtomicFile } from '../../support/files.js';
import {
  appendBatch,
  type Draft,
  type Entry,
  HIDDEN_FOLDER,
  namesIn,
  readBatches,
  type Store,
} from './extract-store.js';

export const FILE_FORMATS = ['npy', 'km'] as const;
export type FileFormat = (typeof FILE_FORMATS)[number];

interface FileEntry extends Entry {
  /** Of the output. */
  size: number;
  /** Orders the entries of different ranks. */
  time: number;
}

export class FileStore implements Store {
  readonly written = new Map<string, FileEntry & { file: string }>();
  private readonly journal: string;

  constructor(
    private readonly folder: string,
    private readonly format: FileFormat,
    rank: number,
  ) {
    const hidden = join(folder, HIDDEN_FOLDER);
    this.journal = join(hidden, `${format}-rank-${rank}`);
    for (const journal of namesIn(hidden).filter((name) => name.startsWith(`${format}-rank-`))) {
      for (const entry of readBatches<FileEntry>(join(hidden, journal))) {
        if (entry.time < (this.written.get(entry.name)?.time ?? 0)) continue;
        this.written.set(entry.name, { ...entry, file: this.fileOf(entry.name) });
      }
    }
    for (const { name, file, size } of this.written.values()) {
      if (fs.statSync(file, { throwIfNoEntry: false })?.size !== size) this.written.delete(name);
    }
  }

  fileOf(name: string): string {
    return join(this.folder, `${name}.${this.format}`);
  }

  begin(name: string, frames: number, width: number): Draft {
    const path = this.fileOf(name);
    const file = new AtomicFile(path);
    const isText = this.format === 'km';
    let parts = 0;
    return {
      write(values): void {
        if (!isText && parts === 0) file.write(npyHeader(frames, width));
        file.write(isText ? `${parts > 0 ? ' ' : ''}${values.join(' ')}` : bytesOf(values));
        parts++;
      },
      finish(entry): FileEntry {
        if (isText) file.write('\n');
        else if (parts === 0) file.write(npyHeader(0, width));
        file.commit();
        return { ...entry, size: fs.statSync(path).size, time: Date.now() };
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
