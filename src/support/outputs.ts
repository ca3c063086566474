// The rule for what a command may replace. Whatever writes outside an experiment's own files goes through it.
//
// - An input is never replaced, under whatever names and links.
// - A name that the user gave may replace a file of the kind that is being written.
// - A name that we derive may replace only what we wrote there for the same request, if nobody has changed it.
//
// --overwrite lifts the last two. The rule is applied before the work, and again to a file that changes during it.

import fs from 'node:fs';
import { dirname } from 'node:path';
import { constants, gunzipSync } from 'node:zlib';
import { hashOf } from './digest.js';
import { explainFileError, UsageError } from './errors.js';
import type { Monitor } from './events.js';
import { AtomicFile, chunksOf, explained, followLinks, isStream } from './files.js';
import { formatCount } from './format.js';
import { identityOf } from './paths.js';
import { Checksum, checksumOf, WrittenRecord } from './written.js';

export interface OverwriteOption {
  /** Replace files that are someone else's, were edited, or came from another request. Inputs are never replaced. */
  overwrite?: boolean;
}

export interface Claim extends OverwriteOption {
  /** The flag that the user should change. */
  flag: string;
}

/** What the command reads. A folder stands for all that is in it, apart from earlier outputs of the command. */
export type Inputs = Iterable<string | undefined>;

export interface Kind {
  /** As in "is not an ARPA file". */
  name: string;
  is(path: string): boolean;
  /** People correct such a file by hand, so a record is kept beside it, and an edited one is not replaced. */
  isDraft?: boolean;
  /** For a kind whose files say themselves whether they were edited. Such a one is not replaced. */
  isEdited?(path: string): boolean;
}

/** A file to write, and all that decides its content, as JSON. */
export type Planned = readonly [path: string, request?: unknown];

const START_BYTES = 4096;
const MOST_NAMED = 5;
const CHANGED = 'has been changed since hubert-pretrain wrote it';

/** Checks a file that the user named, and opens it. Call it before any work, and `discard` in a `finally`. */
export function openNamedOutput(path: string, kind: Kind, claim: Claim & { inputs: Inputs }): AtomicFile {
  const outputs = new Outputs(claim, { kind, record: kind.isDraft ? new WrittenRecord(dirname(path)) : undefined });
  outputs.check([[path]], claim.inputs);
  return outputs.open(path);
}

/** For a training run, which must not fail over a file in its way: the file gets a new name beside the old. */
export function setAside(path: string, monitor?: Pick<Monitor, 'report'>): void {
  let number = 1;
  while (fs.existsSync(`${path}.changed-${number}`)) number++;
  explained(path, () => fs.renameSync(path, `${path}.changed-${number}`));
  monitor?.report({ type: 'warning', message: `${path} ${CHANGED}, so it is kept as ${path}.changed-${number}.` });
}

/** A kind's test: whether a file's first bytes match, as Latin-1, after any gzip is undone. */
export function beginsWith(pattern: RegExp): Kind['is'] {
  return (path) => {
    const [start] = chunksOf(path, START_BYTES);
    return pattern.test(unzipped(start).toString('latin1'));
  };
}

function unzipped(start: Buffer): Buffer {
  try {
    return gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH });
  } catch {
    return start;
  }
}

/** A command's output files. One that is in the `record` is judged by that, and any other by its `kind`. */
export class Outputs {
  /** Of the files that may be replaced, as they were when that was decided. */
  private readonly stamps = new Map<string, string | undefined>();

  constructor(
    private readonly claim: Claim,
    private readonly known: { record?: WrittenRecord; kind?: Kind },
  ) {}

  /** Refuses the call if any of these files may not be written. */
  check(planned: readonly Planned[], inputs: Inputs): void {
    const files = planned.filter(([path]) => !explained(path, () => isStream(path)));
    refuseTwins(this.claim.flag, files);
    const present = files.filter(([path]) => fs.existsSync(path));
    if (present.length === 0) return;
    for (const [path] of present) this.stamps.set(path, stampOf(path));
    const objections = this.objectionsTo(present);
    refuseInputs(this.claim.flag, present, objections, inputs);
    this.refuse(objections);
  }

  /** A checked file, to write and commit. */
  open(path: string, request?: unknown): AtomicFile {
    return new CheckedFile(path, (checksum) => this.admit(path, request, checksum));
  }

  /** The last step before content with this checksum is renamed to a checked path. */
  admit(path: string, request: unknown, checksum: Checksum): void {
    if (isStream(path)) return;
    const stamp = stampOf(path);
    // Another task of the same job may have written the very same file.
    if (stamp && stamp !== this.stamps.get(path) && checksumOf(path) !== `${checksum}`) {
      this.refuse(this.objectionsTo([[path, request]]));
    }
    this.known.record?.add(path, hashOf(request), checksum);
  }

  /** Why each file may not be replaced, for those that may not. */
  private objectionsTo(present: readonly Planned[]): Map<string, string> {
    const { record, kind } = this.known;
    const recorded = record?.versionsOf(present.map(([path]) => path));
    const objections = new Map<string, string>();
    for (const [i, [path, request]] of present.entries()) {
      const stats = fs.statSync(path);
      if (stats.isDirectory()) throw explainFileError(Object.assign(new Error(path), { code: 'EISDIR' }), path);
      // As mktemp leaves it.
      if (stats.size === 0) continue;
      const versions = recorded?.[i] ?? [];
      if (versions.length === 0) {
        if (!kind) objections.set(path, 'is there already, with no record that hubert-pretrain wrote it');
        else if (!explained(path, () => kind.is(path))) objections.set(path, `is not ${kind.name}`);
        else if (explained(path, () => kind.isEdited?.(path))) objections.set(path, CHANGED);
      } else if (!this.claim.overwrite) {
        const checksum = checksumOf(path);
        const same = versions.filter((version) => version.checksum === checksum);
        if (same.length === 0) objections.set(path, CHANGED);
        else if (!same.some((version) => version.request === hashOf(request))) {
          objections.set(path, 'was written by another command, or from another model, other audio or other options');
        }
      }
    }
    return objections;
  }

  private refuse(objections: ReadonlyMap<string, string>): void {
    if (objections.size === 0 || this.claim.overwrite) return;
    const named = [...objections].slice(0, MOST_NAMED).map(([path, reason]) => `${path} ${reason}.`);
    const rest = objections.size - named.length;
    if (rest > 0) named.push(`In all, ${formatCount(objections.size, 'file')} are in the way.`);
    const them = objections.size === 1 ? 'it' : 'them';
    const remedy = `Choose another ${this.claim.flag}, move ${them} away, or add --overwrite to replace ${them}.`;
    throw new UsageError([...named, remedy].join(objections.size === 1 ? ' ' : '\n'));
  }
}

class CheckedFile extends AtomicFile {
  private readonly checksum = new Checksum();

  constructor(
    path: string,
    private readonly admit: (checksum: Checksum) => void,
  ) {
    super(path);
  }

  override write(data: string | NodeJS.ArrayBufferView): void {
    super.write(data);
    this.checksum.add(data);
  }

  override commit(): void {
    this.admit(this.checksum);
    super.commit();
  }
}

function refuseTwins(flag: string, files: readonly Planned[]): void {
  const byTarget = new Map<string, string>();
  for (const [path] of files) {
    const target = explained(path, () => followLinks(path));
    const other = byTarget.get(target);
    if (other !== undefined) {
      throw new UsageError(`The outputs ${other} and ${path} are the same file. Choose another ${flag}.`);
    }
    byTarget.set(target, path);
  }
}

function refuseInputs(
  flag: string,
  present: readonly Planned[],
  foreign: ReadonlyMap<string, unknown>,
  inputs: Inputs,
): void {
  // The outputs by their own identity, and the foreign ones also by that of each folder above them.
  const replaced = new Map<string, string>();
  for (const [output] of present) {
    for (let path = followLinks(output); !replaced.has(identityOf(path) as string); path = dirname(path)) {
      replaced.set(identityOf(path) as string, output);
      if (!foreign.has(output)) break;
    }
  }
  for (const input of inputs) {
    const output = input === undefined ? undefined : replaced.get(identityOf(input) ?? '');
    if (output === undefined) continue;
    const what = identityOf(output) === identityOf(input as string) ? input : `a part of ${input}`;
    throw new UsageError(
      `Writing ${output} would replace ${what}, which this command reads or its experiment needs. Choose another ${flag}.`,
    );
  }
}

function stampOf(path: string): string | undefined {
  const stats = fs.statSync(path, { bigint: true, throwIfNoEntry: false });
  return stats && `${stats.ino} ${stats.size} ${stats.mtimeNs}`;
}
