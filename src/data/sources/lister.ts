// Joins what the files of a corpus say with the audio that they say it of. An archive is searched as a folder is.

import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { PretrainError } from '../../support/errors.js';
import { type Monitor, stopIfAsked } from '../../support/events.js';
import { explained } from '../../support/files.js';
import { formatCount } from '../../support/format.js';
import { draftsIn } from './annotations/draft-record.js';
import { type Located, locateAnnotations, type Surroundings } from './annotations/locate.js';
import { isOwnText } from './annotations/own-drafts.js';
import { holdsAnnotations, namedAsAnnotation } from './annotations/read.js';
import { annotatedUtterances } from './annotations/utterances.js';
import { Archive } from './archive.js';
import { chooseChannels } from './channels.js';
import { openSource, sourceNamed } from './choose.js';
import { isBlank } from './columns.js';
import { Files } from './files.js';
import { baseOf, Finder, findFrom } from './finder.js';
import { isAudio, isPipe, listFiles, namedAsAudio, type Tree } from './folder.js';
import { isList } from './json-lines.js';
import { isOtherSharField, namedAsSupervisions } from './lhotse.js';
import { isSidecar, pairSidecars, readSidecars } from './sidecars.js';
import { type LeftOut, type Row, type SourceFile, safeName, type TierChoice, type Utterance } from './source.js';
import { SplitPaths } from './split-names.js';

/** Where the audio of a file that is named alone is looked for, if its paths do not lead to it. */
const AUDIO_FOLDERS = /^(audios?|wavs?|flac|mp3|clips|recordings|data)$/i;

interface Result {
  described: Utterance[];
  unnamed: Utterance[];
  hasSplits: boolean;
  leftOutOfDev: LeftOut[];
}

/** How the sources are read. */
export type Reading = Pick<SourceFile, 'labelColumn'> & Pick<Surroundings, 'expDir'> & { tier?: TierChoice };

export class Lister {
  /** What each list has given, in order. */
  readonly given: { file: string; utterances: Utterance[] }[] = [];
  readonly leftOut: LeftOut[] = [];
  /** The names of the recordings that some list has spoken of. */
  readonly named = new Set<string>();
  /** Files, and the members of archives. */
  private readonly recordings: Utterance[] = [];
  private readonly archives = new Set<string>();
  /** The lists and archives that were read or tried. */
  private readonly met = new Set<string>();
  /** Those that were met in archives, and are still to be read. */
  private readonly packedLists: string[] = [];
  /** Files of annotations, which are read last: they give way to any other text. */
  private readonly annotations: string[] = [];
  /** Of sidecars that cannot be read, which matters only if no list speaks of their recordings. */
  private readonly faults = new Map<Utterance, PretrainError>();
  /** The list whose row was left out. */
  private readonly listOf = new Map<LeftOut, string>();
  private readonly files = new Files();
  private finder = new Finder(this.recordings);
  private searched = false;

  constructor(
    private readonly root: string,
    private readonly texts: boolean,
    private readonly monitor: Monitor,
    private readonly reading: Reading = {},
  ) {}

  /** Takes note of a tree's files, and gives those that a source should read, archives first. */
  async search(tree: Tree): Promise<string[]> {
    this.searched = true;
    const found: string[] = [];
    const progress = { type: 'progress', task: 'Listing files', unit: 'files' } as const;
    for await (const names of listFiles(tree, this.monitor, this.leftOut)) {
      for (const name of this.takeFolder(names, (name) => ({ name }))) found.push(name);
      this.monitor.report({ ...progress, done: this.recordings.length });
    }
    this.monitor.report({ ...progress, done: this.recordings.length, total: this.recordings.length });
    return [true, false].flatMap((first) => found.filter((name) => Boolean(sourceNamed(name)?.unpack) === first));
  }

  /** A file that was only met in a folder may be something else, so its fault does not end the work. */
  async readFound(found: readonly string[], packedLists = true): Promise<void> {
    const names = [...found];
    for (let done = 0; ; done++) {
      if (packedLists) for (const name of this.packedLists.splice(0)) names.push(name);
      if (done === names.length) return;
      const name = names[done];
      await stopIfAsked(this.monitor);
      try {
        await this.read(name);
      } catch (error) {
        this.leaveOut(name, error);
      }
      this.monitor.report({
        type: 'progress',
        task: 'Reading lists',
        done: done + 1,
        total: names.length,
        unit: 'files',
      });
    }
  }

  /** All that one list or archive gives. Only an archive is divided into splits. */
  async readAlone(name: string): Promise<Utterance[]> {
    const path = resolve(this.root, name);
    if (holdsAnnotations(path, this.files) || draftsIn(dirname(path)).has(name)) {
      await this.searchNear(path);
      this.annotations.push(name);
      if (this.texts) return this.annotated();
      return this.locateAnnotations().map(({ recording, channel }) => ({ ...recording, channel }));
    }
    await this.read(name);
    if (!sourceNamed(name)?.unpack) return this.given.at(-1)?.utterances ?? [];
    await this.readFound([]);
    const { described, unnamed } = this.result();
    return described.concat(unnamed);
  }

  /** What the lists describe and the recordings that they do not, each with its split. `unsearched` are split folders. */
  result(unsearched: readonly string[] = []): Result {
    const annotated = this.annotated();
    const unnamed = this.recordings.filter(({ name }) => !this.named.has(name));
    for (const recording of unnamed) if (this.faults.has(recording)) throw this.faults.get(recording);
    const described = this.given.flatMap(({ utterances }) => utterances).concat(annotated);
    const paths = new SplitPaths(new Set([...this.archives, ...this.given.map(({ file }) => file)]), this.archives, [
      ...unsearched,
      ...new Set(described.concat(this.recordings).map(({ name }) => dirname(name))),
    ]);
    let hasSplits = [...this.met].some((file) => paths.ofList(file) === 'train');
    for (const { file, utterances } of [...this.given, { file: undefined, utterances: annotated.concat(unnamed) }]) {
      const own = file === undefined ? undefined : paths.ofList(file);
      for (const utterance of utterances) {
        const split = own ?? paths.ofAudio(utterance.name);
        if (split !== 'valid' && split !== 'test') continue;
        utterance.split = split;
        hasSplits = true;
      }
    }
    const leftOutOfDev = this.leftOut.filter((item) => {
      const list = this.met.has(item.name) ? item.name : this.listOf.get(item);
      return ((list && paths.ofList(list)) ?? paths.ofAudio(item.name)) === 'valid';
    });
    return { described, unnamed, hasSplits, leftOutOfDev };
  }

  /** The files of annotations that were met, each with its recording. */
  locateAnnotations(wanted = (_recording: string): boolean => true): Located[] {
    const around = { root: this.root, files: this.files, finder: this.finder, expDir: this.reading.expDir };
    return this.annotations.flatMap((name) => locateAnnotations(name, around, wanted, this.leftOut));
  }

  /** An aligner's TextGrids often lie beside the text that they were made from. Only --tier puts them before it. */
  private annotated(): Utterance[] {
    if (this.annotations.length === 0) return [];
    const others = this.given.flatMap(({ utterances }) => utterances).concat(this.reading.tier ? [] : this.recordings);
    const told = new Set(others.flatMap(({ name, text }) => (isBlank(text) ? [] : name)));
    const passed = new Set<string>();
    const located = this.locateAnnotations((name) => !told.has(name) || !passed.add(name));
    if (passed.size > 0) {
      const message =
        `The annotations of ${formatCount(passed.size, 'recording')} are not read, since a table or a text file gives the text, ` +
        `as for ${resolve(this.root, [...passed][0])}.${this.reading.tier ? '' : ' With --tier, they come before a text file.'}`;
      this.monitor.report({ type: 'note', message });
    }
    for (const { recording } of located) this.named.add(recording.name);
    return annotatedUtterances(located, { root: this.root, tier: this.reading.tier }, this.leftOut, this.monitor);
  }

  /** Takes note of one folder's recordings, with what their sidecars say, and gives its lists and archives. */
  private takeFolder(names: readonly string[], recordingOf: (name: string) => Utterance | undefined): string[] {
    const [sources, sidecars, recordings] = [[] as string[], [] as string[], new Map<string, Utterance>()];
    const siblings = new Set(names);
    const drafts = this.texts && names.length > 0 ? draftsIn(resolve(this.root, dirname(names[0]))) : undefined;
    for (const name of names) {
      const [source, path] = [sourceNamed(name), resolve(this.root, name)];
      if (basename(name).startsWith('.')) continue;
      if (drafts && (drafts.has(basename(name)) || holdsAnnotations(path, this.files))) {
        this.annotations.push(name);
        continue;
      }
      if (isSidecar(name, this.texts) && !source?.textsOnly) sidecars.push(name);
      if (!source || isPipe(path)) {
        const recording = recordingOf(name);
        if (recording) recordings.set(name, recording);
      } else if (isOtherSharField(name, siblings)) {
        this.leftOut.push({ name, reason: "not used: it is another field of Shar's than the recording" });
      } else if (this.texts || !source.textsOnly) sources.push(name);
    }
    for (const recording of recordings.values()) this.recordings.push(recording);
    if (sidecars.length === 0) return sources;

    const audio = [...recordings.values()].filter(({ name, member }) => member || isAudio(this.root, name));
    const pairs = pairSidecars(
      audio.map(({ name }) => name),
      sidecars,
    );
    for (const [name, own] of pairs) {
      const [recording, paths] = [recordings.get(name) as Utterance, own.map((path) => resolve(this.root, path))];
      const isModelText = (text: string): boolean => isOwnText(this.reading.expDir, resolve(this.root, name), text);
      try {
        Object.assign(recording, readSidecars(paths, this.files, this.texts, isModelText));
      } catch (error) {
        if (!(error instanceof PretrainError)) throw error;
        this.faults.set(recording, error);
      }
    }
    // The JSON file of a recording called test_call.wav is seldom a list.
    const paired = new Set([...pairs.values()].flat());
    return sources.filter((name) => !paired.has(name) || isList(resolve(this.root, name), this.files));
  }

  private async read(name: string): Promise<void> {
    this.met.add(name);
    const { source, file } = openSource(resolve(this.root, name), this.files);
    if (source.isFolder) return this.searchArchive(name);
    const [held, others]: Row[][] = [[], []];
    for await (const row of source.rows({ ...file, ...this.reading }, this.texts))
      (row.place ? held : others).push(row);
    if (held.length > 0) this.addMembers(name, held);
    if (others.length > 0 || held.length === 0)
      this.given.push({ file: name, utterances: await this.findAll(name, others, source.textsOnly) });
  }

  private async searchArchive(name: string): Promise<void> {
    const isWanted = (inner: string): boolean =>
      isSidecar(inner, this.texts) ||
      (this.texts && (namedAsAnnotation(inner) || /\.[ct]sv$/i.test(inner))) ||
      namedAsSupervisions(inner) ||
      sourceNamed(inner) !== undefined;
    const archive = await Archive.open(resolve(this.root, name), isWanted, this.monitor);
    const folders: string[][] = [];
    for await (const names of listFiles({ root: archive.path, folders: [''], excluded: [] }, this.monitor, [], archive))
      folders.push(names);
    const audio = folders.flat().filter((inner) => typeof archive.recording(join(archive.path, inner)) === 'object');
    if (!archive.damage && this.isUnpacked(name, audio)) return;

    const recordingOf = (member: string): Utterance | undefined => {
      const place = archive.recording(resolve(this.root, member));
      if (typeof place === 'string') this.leftOut.push({ name: member, reason: place });
      return typeof place === 'object' ? { name: member, member: { archive: name, ...place } } : undefined;
    };
    this.archives.add(name);
    this.files.add(archive);
    const before = this.packedLists.length + this.annotations.length;
    for (const names of folders) {
      await stopIfAsked(this.monitor);
      for (const found of this.takeFolder(
        names.map((inner) => join(name, inner)),
        recordingOf,
      )) {
        if (!sourceNamed(found)?.unpack) this.packedLists.push(found);
        else this.leftOut.push({ name: found, reason: 'not read: it lies inside another archive. Unpack that one.' });
      }
    }
    // Thousands of shards would fill the memory, and only lists look inside one again.
    if (this.packedLists.length + this.annotations.length === before) this.files.remove(archive);
    if (archive.damage) this.leftOut.push({ name, reason: archive.damage });
  }

  private isUnpacked(archive: string, members: readonly string[]): boolean {
    const beside = (inner: string): boolean => existsSync(resolve(this.root, dirname(archive), inner));
    if (!this.searched || members.length === 0 || !members.every(beside)) return false;
    this.leftOut.push({ name: archive, reason: 'already unpacked: its files lie beside it, and are read there' });
    return true;
  }

  /** Of a file whose rows hold their audio. */
  private addMembers(archive: string, rows: Row[]): void {
    if (
      this.isUnpacked(
        archive,
        rows.map(({ path }) => safeName(path)),
      )
    )
      return;
    this.archives.add(archive);
    const taken = new Set<string>();
    const members = rows.map(({ line, path, place }) => {
      const inner = safeName(path);
      const name = join(archive, taken.has(inner) ? inner.replace(/(\.[^./]*)?$/, `~${line}$1`) : inner);
      taken.add(inner);
      return { name, member: place && { archive, ...place } };
    });
    for (const [i, channel] of chooseChannels(this.root, rows, members).entries()) {
      const { problem, text, isDraft, speaker, label } = rows[i];
      if (problem || typeof channel === 'string')
        this.leftOut.push({ name: members[i].name, reason: `${problem ?? channel}` });
      else this.recordings.push({ ...members[i], channel, text, isDraft, speaker, label });
    }
  }

  private async findAll(file: string, rows: Row[], byId = false): Promise<Utterance[]> {
    const path = resolve(this.root, file);
    const usable = rows.filter(({ problem }) => !problem);
    const base = byId ? undefined : baseOf(path, usable, this.files);
    if (!base && !this.searched && rows.length > 0 && !this.files.archiveOf(path)) await this.searchNear(path);
    const all = rows.map(({ path, storedAs = [path] }) => {
      const found = storedAs.map((written) =>
        base ? findFrom(this.root, base, written, this.files) : this.finder.find(dirname(file), written),
      );
      return found.find((one) => typeof one === 'object') ?? found.find(Boolean);
    });
    if (!byId && usable.length > 0 && !all.some(Boolean)) {
      throw new PretrainError(
        `The audio that ${path} lists, such as ${usable[0].path}, is not in ${dirname(path)}, in clips/ there or in ` +
          'the current folder. Move the table, or correct its paths.',
      );
    }
    const channels = chooseChannels(this.root, rows, all);
    const utterances: Utterance[] = [];
    for (const [i, row] of rows.entries()) {
      const { line, path: written, mayBeComment, segment, text, isDraft, speaker, label, id } = row;
      const [found, channel] = [all[i], channels[i]];
      if (typeof found === 'object') this.named.add(found.name);
      if (row.problem || typeof found !== 'object' || typeof channel === 'string') {
        const name = relative(this.root, resolve(this.root, base ?? dirname(file), written));
        const reason = row.problem ?? channel ?? found ?? `no audio: named on line ${line} of ${basename(file)}`;
        if (mayBeComment) continue;
        const item = { name, reason: `${reason}` };
        this.leftOut.push(item);
        this.listOf.set(item, file);
      } else if (!found.member && !namedAsAudio(found.name) && sourceNamed(found.name)?.unpack) {
        for (const member of await this.readShard(found.name)) utterances.push(member);
      } else
        utterances.push({
          name: found.name,
          member: found.member,
          channel,
          segment,
          text,
          isDraft,
          speaker,
          label,
          id,
        });
    }
    return utterances;
  }

  /** One of a list of shards. A search has read those that it met. */
  private async readShard(name: string): Promise<Utterance[]> {
    if (this.met.has(name)) return [];
    const lister = new Lister(this.root, this.texts, this.monitor, this.reading);
    const utterances = await lister.readAlone(name).catch((error: unknown) => this.leaveOut(name, error));
    for (const item of lister.leftOut) this.leftOut.push(item);
    return utterances ?? [];
  }

  private leaveOut(name: string, error: unknown): undefined {
    if (!(error instanceof PretrainError) || error.exitCode !== 1) throw error;
    // Training on a part of the transcripts would be worse than a stop.
    if (sourceNamed(name)?.textsOnly) throw error;
    this.leftOut.push({ name, reason: `not read: ${error.message}` });
  }

  /** Only to find audio in: what is wrong with other files there is not the user's concern. */
  private async searchNear(file: string): Promise<void> {
    const root = dirname(file);
    if (isPipe(file)) return;
    const others = explained(root, () => readdirSync(root)).filter((name) => !AUDIO_FOLDERS.test(name));
    const near = new Lister(root, false, this.monitor);
    const found = await near.search({ root, folders: [''], excluded: others.map((name) => join(root, name)) });
    await near.readFound(
      found.filter((name) => sourceNamed(name)?.unpack && resolve(root, name) !== file),
      false,
    );
    this.finder = new Finder(near.recordings);
  }
}
