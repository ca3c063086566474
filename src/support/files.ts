// Writing that survives a crash: under a temporary name, synced, then renamed.

import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { sha256 } from './digest.js';
import { codeOf, explainFileError, PretrainError } from './errors.js';
import { type Monitor, stopIfAsked } from './events.js';

export type Write = (data: string | Uint8Array) => void;

const TEMPORARY = /\.tmp-[0-9a-f]{8}$/;
/** A name may have 255 bytes, and 143 on an encrypted home folder. */
const MAX_STEM_BYTES = 128;

export function temporaryName(path: string): string {
  return `${temporaryStem(path)}.tmp-${randomBytes(4).toString('hex')}`;
}

function temporaryStem(path: string): string {
  const name = basename(path);
  if (Buffer.byteLength(name) <= MAX_STEM_BYTES) return join(dirname(path), `.${name}`);
  return join(dirname(path), `.${sha256(name)}`);
}

/** The path with its links followed, even to a file or through folders that do not exist yet. */
export function followLinks(path: string): string {
  try {
    return fs.realpathSync.native(path);
  } catch (error) {
    if (codeOf(error) !== 'ENOENT' || dirname(path) === path) throw error;
  }
  const folder = followLinks(dirname(path));
  return isLink(path) ? followLinks(resolve(folder, fs.readlinkSync(path))) : join(folder, basename(path));
}

function isLink(path: string): boolean {
  return fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
}

/** What a rename must replace, so that a link at `path` stays. */
function targetOf(path: string): string {
  return explained(path, () => (isLink(path) ? followLinks(path) : path));
}

/** An open file of a process, as the shell's `>(gzip)` gives. */
const DESCRIPTOR = /^\/(dev\/(stdout|stderr|fd\/\d+)|proc\/\w+\/fd\/\d+)$/;

/** A pipe, a device or an open file: something to write into, which no file may replace. */
export function isStream(path: string): boolean {
  const found = fs.statSync(path, { throwIfNoEntry: false });
  return found !== undefined && !found.isDirectory() && (!found.isFile() || DESCRIPTOR.test(path));
}

const foldersInUse = new Set<string>();

/** Until the result is called, a write fails if it would create this folder again after a move or a removal. */
export function keepInPlace(folder: string): () => void {
  foldersInUse.add(resolve(folder));
  return () => void foldersInUse.delete(resolve(folder));
}

export function movedAway(folder: string): PretrainError {
  return new PretrainError(
    `${folder} was moved or removed while this run was using it. To continue, give its new place as --exp-dir.`,
  );
}

/** One level at a time, since Node's recursive mkdir reports a read-only or full disk as a missing path. */
export function makeFolder(folder: string): void {
  const make = (path: string): void => {
    if (fs.statSync(path, { throwIfNoEntry: false })?.isDirectory()) return;
    if (foldersInUse.has(resolve(path))) throw movedAway(path);
    make(dirname(path));
    try {
      fs.mkdirSync(isLink(path) ? followLinks(path) : path);
    } catch (error) {
      // Another rank may have been quicker.
      if (codeOf(error) !== 'EEXIST' || !fs.statSync(path).isDirectory()) throw error;
    }
  };
  explained(folder, () => make(folder));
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

/**
 * A file that appears under its name only on `commit`. Call `discard` in a `finally`.
 * A link stays and its target is replaced; a pipe or a device is given the whole content on `commit`.
 */
export class AtomicFile {
  private readonly temporary: string;
  /** Absent for a stream. */
  private readonly target: string | undefined;
  private descriptor: number | undefined;

  constructor(private readonly path: string) {
    this.target = explained(path, () => isStream(path)) ? undefined : targetOf(path);
    const earlier = this.target ? fs.statSync(this.target, { throwIfNoEntry: false }) : undefined;
    // Now, and not when the work is done and the rename fails.
    if (earlier?.isDirectory()) throw explainFileError(Object.assign(new Error(path), { code: 'EISDIR' }), path);
    makeFolder(dirname(path));
    this.temporary = temporaryName(this.target ?? join(tmpdir(), 'hubert-pretrain'));
    this.descriptor = explained(path, () => fs.openSync(this.temporary, 'wx', earlier ? earlier.mode & 0o777 : 0o666));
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
      if (!this.target) return pour(this.temporary, this.path);
      fs.renameSync(this.temporary, this.target);
      syncFolder(dirname(this.target));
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

function pour(file: string, stream: string): void {
  const descriptor = fs.openSync(stream, 'a');
  try {
    for (const chunk of chunksOf(file)) fs.writeFileSync(descriptor, chunk);
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Makes the file and its folder, if they are not there. */
export function appendToFile(path: string, data: string | Uint8Array): void {
  makeFolder(dirname(path));
  explained(path, () => fs.appendFileSync(path, data));
}

/** A file or a pipe from its start. Each chunk is overwritten by the next, and the last is empty. */
export function* chunksOf(path: string, bytes = 1 << 20): Generator<Buffer> {
  const descriptor = explained(path, () => fs.openSync(path, 'r'));
  try {
    const buffer = Buffer.allocUnsafe(bytes);
    for (let size = 1; size > 0; ) {
      size = explained(path, () => fs.readSync(descriptor, buffer));
      yield buffer.subarray(0, size);
    }
  } finally {
    fs.closeSync(descriptor);
  }
}

/** For a file so large that reading it is shown as a `task`, and can be stopped. */
export async function* chunksWithProgress(path: string, task: string, monitor?: Monitor): AsyncGenerator<Buffer> {
  const total = explained(path, () => fs.statSync(path)).size;
  let done = 0;
  for (const chunk of chunksOf(path)) {
    if (chunk.length === 0) return;
    if (monitor) await stopIfAsked(monitor);
    done += chunk.length;
    monitor?.report({ type: 'progress', task, done, total, unit: 'bytes' });
    yield Buffer.from(chunk);
  }
}

/** In order. A folder that does not exist has none. */
export function namesIn(folder: string): string[] {
  return fs.existsSync(folder) ? explained(folder, () => fs.readdirSync(folder)).sort() : [];
}

/** Creates or replaces a folder, or a link's target, which appears under its name only once `fill` has ended. */
export async function writeFolderAtomically(
  path: string,
  fill: (folder: string) => void | Promise<void>,
): Promise<void> {
  makeFolder(dirname(path));
  const target = targetOf(path);
  const [temporary, replaced] = [temporaryName(target), temporaryName(target)];
  try {
    fs.mkdirSync(temporary);
    await fill(temporary);
    if (fs.existsSync(target)) fs.renameSync(target, replaced);
    fs.renameSync(temporary, target);
    syncFolder(dirname(target));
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
    if (entry.name.startsWith('.') && TEMPORARY.test(entry.name)) fs.rmSync(path, { recursive: true, force: true });
    else if (depth > 0 && entry.isDirectory()) removeLeftovers(path, depth - 1);
  }
}

/** Removes what killed writers left of just these files, in folders that others may be writing to. */
export function removeLeftoversOf(paths: Iterable<string>): void {
  const stems = new Set(Array.from(paths, temporaryStem));
  for (const folder of new Set(Array.from(stems, (stem) => dirname(stem)))) {
    for (const name of namesIn(folder)) {
      const path = join(folder, name);
      if (TEMPORARY.test(name) && stems.has(path.replace(TEMPORARY, ''))) fs.rmSync(path, { force: true });
    }
  }
}

function syncFolder(folder: string): void {
  if (process.platform !== 'win32') syncFile(folder, 'r');
}

export function syncFile(path: string, flags = 'r+'): void {
  const descriptor = fs.openSync(path, flags);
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
