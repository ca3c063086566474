// The files that a list can name or lie beside: those on disk, and those inside the archives that have been opened.

import fs from 'node:fs';
import { dirname } from 'node:path';
import { explained } from '../../support/files.js';
import { systemPath } from '../../support/paths.js';
import { type Line, readLines, readText } from '../../support/text.js';
import type { Archive } from './archive.js';

export class Files {
  private readonly archives = new Map<string, Archive>();

  add(archive: Archive): void {
    this.archives.set(archive.path, archive);
  }

  remove(archive: Archive): void {
    this.archives.delete(archive.path);
  }

  /** The archive that an absolute path leads into. */
  archiveOf(path: string): Archive | undefined {
    for (let inner = path; this.archives.size > 0 && inner !== dirname(inner); inner = dirname(inner)) {
      const archive = this.archives.get(dirname(inner));
      if (archive) return archive;
    }
    return undefined;
  }

  exists(path: string): boolean {
    return this.archiveOf(path)?.exists(path) ?? fs.existsSync(systemPath(path));
  }

  /** 0 inside an archive, which has a limit of its own. */
  size(path: string): number {
    return this.archiveOf(path) ? 0 : explained(path, () => fs.statSync(systemPath(path)).size);
  }

  lines(path: string): Generator<Line> {
    return readLines(path, this.archiveOf(path)?.bytes(path));
  }

  text(path: string): string {
    return readText(
      path,
      this.archiveOf(path)?.bytes(path) ?? explained(path, () => fs.readFileSync(systemPath(path))),
    );
  }
}
