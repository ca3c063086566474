// What every source gives, whichever command reads it.
import { SAMPLE_RATE } from '../../support/frames.js';
import type { Line } from '../../support/text.js';
import type { Files } from './files.js';

/** As a segment's end. No recording is this long. */
export const TO_THE_END = 2 ** 31;
/** Half a second: detectors round to their own frames, and decoders differ on a lossy file's padding. */
export const TOLERATED_OVERRUN = SAMPLE_RATE / 2;

/** A start and an end, in samples at 16 kHz. */
export interface Segment {
  start: number;
  end: number;
  /** Where it was given, should it not fit its recording. A table's times may be in the wrong unit. */
  origin?: { file: string; line: number; unitInDoubt?: boolean };
}

/** Bytes that can be read where they lie, or the number of a member that must be unpacked first. */
export type PlaceInArchive = { start: number; length: number } | { index: number };

/** `archive` is a path from the same root as the recording's name, which starts with it. */
export type Member = PlaceInArchive & { archive: string };

export interface Details {
  /** Absent for a whole recording. */
  segment?: Segment;
  /** As it was written. */
  text?: string;
  /** In place of a text that a model wrote and nobody has corrected. */
  isDraft?: boolean;
  speaker?: string;
  /** Its class, as it was written. Only where a label column was asked for. */
  label?: string;
  /** The corpus's own name for the utterance. */
  id?: string;
}

export interface Utterance extends Details {
  /** Its recording, as a path from the listing's root. */
  name: string;
  /** Absent for a recording that is a file. */
  member?: Member;
  /** From 0. Absent for the mix of all. */
  channel?: number;
  /** Absent for training audio, and for a corpus without splits. */
  split?: 'valid' | 'test';
}

/** Names of annotation tiers, in which * stands for anything. */
export type TierChoice = string | readonly string[] | null;

export interface LeftOut {
  name: string;
  reason: string;
}

export interface Listing {
  root: string;
  utterances: Utterance[];
  leftOut: LeftOut[];
  /** Whether the utterances are not simply the audio below `root`, since some file has chosen them. */
  chosen?: boolean;
}

/** A channel as a source's file names it. */
export interface Channel {
  /** From 0. */
  number: number;
  /** It stands in a table, whose writer may have counted from 1. */
  mayCountFromOne?: boolean;
  /** It may tell only where a mono file came from. */
  mayBeSplit?: boolean;
}

/** An utterance as a source's file gives it. */
export interface Row extends Details {
  /** From 1. */
  line: number;
  /** Of its audio, as written: a path, an id, or a name inside this very file. */
  path: string;
  /** The paths to try in turn, where its format stores the audio under another name than `path`. */
  storedAs?: string[];
  /** Present if the audio lies inside this very file. */
  place?: PlaceInArchive;
  /** Why it cannot be used. */
  problem?: string;
  /** Absent for the mix of all. */
  channel?: Channel;
  /** It looks like a comment, and is one unless its audio exists. */
  mayBeComment?: boolean;
}

export interface SourceFile {
  path: string;
  /** Through which its neighbours are read, since it may lie in an archive. */
  files: Files;
  /** The heading under which to read each row's `label`. */
  labelColumn?: string;
  /** May be called again, even for a pipe. */
  lines(): Iterable<Line>;
}

/** A kind of file that holds audio, or tells of audio that lies elsewhere. */
export interface Source {
  /** The names under which a search of a folder looks at such a file. */
  names: RegExp;
  /** Whether a file that was found, or that the user named, is of this kind. By default, if it has such a name. */
  takes?(file: SourceFile): boolean;
  /** It gives only texts, for audio that it names by its file's name without the ending. */
  textsOnly?: boolean;
  /** It is listed as the folder that it would unpack to, and has no rows of its own. */
  isFolder?: boolean;
  /** Without `texts`, they may be absent. */
  rows(file: SourceFile, texts: boolean): Iterable<Row> | AsyncIterable<Row>;
  /** For an archive: the bytes of each member in turn, from the one numbered `first` or an earlier one. */
  unpack?(path: string, first: number): AsyncGenerator<[index: number, bytes: Uint8Array], void>;
}

/** A recording's name apart from the archive that holds it, so that it does not depend on how a corpus was packed. */
export function ownName({ name, member }: Pick<Utterance, 'name' | 'member'>): string {
  return member ? name.slice(member.archive.length + 1) : name;
}

/** The same recording, with its name and its archive's as `pathOf` gives them, such as from another root. */
export function renamed<Item extends Pick<Utterance, 'name' | 'member'>>(
  item: Item,
  pathOf: (name: string) => string,
): Item {
  const { name, member } = item;
  return { ...item, name: pathOf(name), member: member && { ...member, archive: pathOf(member.archive) } };
}

/** A relative path that leads nowhere but down. */
export function safeName(path: string): string {
  return path
    .split('/')
    .filter((part) => !['', '.', '..'].includes(part))
    .join('/');
}
