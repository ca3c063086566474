// What a draft's own format has no room for, in a hidden file beside it: its recording, and what the model wrote.
import { basename, dirname, join } from 'node:path';
import { namesIn } from '../../../support/files.js';
import { appendBatch, readBatches } from '../../../support/journal.js';
import { RECORD_FOLDER } from '../../../support/written.js';

export interface DraftRecord {
  /** From the draft's folder. */
  audio: string;
  channel?: number;
  /** In seconds, for a draft of one stretch. */
  stretch?: { start: number; end: number };
  /** Absent for a format with a check tier. */
  content?: string;
}

const FOLDER = join(RECORD_FOLDER, 'drafts');

/** Call it before the draft gets its name. Earlier records stay, since a kill may leave the earlier draft. */
export function recordDraft(path: string, record: DraftRecord): void {
  if (JSON.stringify(draftRecords(path).at(-1)) !== JSON.stringify(record)) appendBatch(journalOf(path), [record]);
}

/** The latest last. */
export function draftRecords(path: string): DraftRecord[] {
  return [...readBatches<DraftRecord>(journalOf(path))];
}

/** The names of the files in a folder that were written as drafts. */
export function draftsIn(folder: string): Set<string> {
  return new Set(namesIn(join(folder, FOLDER)));
}

function journalOf(path: string): string {
  return join(dirname(path), FOLDER, basename(path));
}
