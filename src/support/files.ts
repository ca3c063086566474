// Writing that survives a crash: under a temporary name, synced, then renamed.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { explainFileError } from './errors.js';

export type Write = (data: string | Uint8Array) => void;

const TEMPORARY = /\.tmp-[0-9a-f]{8}$/;

export function temporaryName(path: string): string {
  return join(dirname(path), `.${basename(path)}.tmp-${randomBytes(4).toString('hex')}`);
}

/** Replaces `path` whole or not at all. Large content comes as a function that writes it in parts. */
export function writeAtomically(path: string, content: string | Uint8Array | ((write: Write) => void)): void {
  const file = new AtomicFile(path);
  try {
    if (typeof content === 'function') content((data) => file.write(data));
    else file.write(content);
    file.commit();
  } finally {
    file.discard();
  }
}

/** A file that appears under its name only on `commit`. Call `discard` in a `finally`. */
export class AtomicFile {
  private readonly temporary: string;
  private descriptor: number | undefined;

  constructor(private readonly path: string) {
    this.temporary = temporaryName(path);
    this.descriptor = explained(path, () => {
      fs.mkdirSync(dirname(path), { recursive: true });
      return fs.openSync(this.temporary, 'wx');
    });
  }

  write(data: string | NodeJS.ArrayBufferView): void {
    explained(this.path, () => fs.writeFileSync(this.descriptor as number, data));
  }

  /** Writes over the first bytes, for a header that is known last. */
  rewriteStart(bytes: Uint8Array): void {
    explained(this.path, () => {
      for (let done = 0; done < bytes.length; ) {
        done += fs.writeSync(this.descriptor as number, bytes, done, undefined, done);
      }
    });
  }

  commit(): void {
    explained(this.path, () => {
      fs.fsyncSync(this.descriptor as number);
      this.close();
      fs.renameSync(this.temporary, this.path);
      syncFolder(dirname(this.path));
    });
  }

  discard(): void {
    this.close();
    fs.rmSync(this.temporary, { force: true });
  }

  private close(): void {
    const descriptor = this.descriptor;
    this.descriptor = undefined;
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}

/** Creates or replaces a folder, which appears under its name only once `fill` has ended. */
export async function writeFolderAtomically(
  path: string,
  fill: (folder: string) => void | Promise<void>,
): Promise<void> {
  const [temporary, replaced] = [temporaryName(path), temporaryName(path)];
  try {
    fs.mkdirSync(temporary, { recursive: true });
    await fill(temporary);
    if (fs.existsSync(path)) fs.renameSync(path, replaced);
    fs.renameSync(temporary, path);
    syncFolder(dirname(path));
    fs.rmSync(replaced, { recursive: true, force: true });
  } catch (error) {
    fs.rmSync(temporary, { recursive: true, force: true });
    const cause = error instanceof Error && error.cause ? error.cause : error;
    const restated = explainFileError(cause, path);
    throw restated === cause ? error : restated;
  }
}

/** Removes a folder so that a crash cannot leave half of it under its name. */
export function removeFolderAtomically(path: string): void {
  const doomed = temporaryName(path);
  fs.renameSync(path, doomed);
  fs.rmSync(doomed, { recursive: true, force: true });
}

/** Removes these folders in turn, up to the first that has content. */
export function removeIfEmpty(folders: readonly string[]): void {
  try {
    for (const folder of folders) fs.rmdirSync(folder);
  } catch {
    // It has content.
  }
}

/** Removes what killed writers left in `folder` and the `depth` levels below. Only for the holder of its lock. */
export function removeLeftovers(folder: string, depth = 0): void {
  for (const entry of fs.readdirSync(folder, { withFileTypes: true })) {
    const path = join(folder, entry.name);
    if (TEMPORARY.test(entry.name)) fs.rmSync(path, { recursive: true, force: true });
    else if (depth > 0 && entry.isDirectory()) removeLeftovers(path, depth - 1);
  }
}

function syncFolder(folder: string): void {
  if (process.platform === 'win32') return;
  const descriptor = fs.openSync(folder, 'r');
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Runs file operations on `path`, and restates their errors for the user. */
export function explained<T>(path: string, operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    throw explainFileError(error, path);
  }
}
