// Phone alignments that the user brings, in the formats of alignments/.
import fs from 'node:fs';
import { basename, join } from 'node:path';
import { PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { formatCount } from '../support/format.js';
import { ctmTracks } from './alignments/ctm.js';
import { jsonTracks } from './alignments/json-lines.js';
import { labelFileTrack } from './alignments/label-file.js';
import { NameIndex } from './alignments/names.js';
import { tableTracks } from './alignments/table.js';
import { textGridTrack } from './alignments/textgrid.js';
import { PHONE_STEPS_PER_SECOND, type PhoneTrack, SILENCE, type Tracks } from './alignments/track.js';

interface Format {
  ending: RegExp;
  /** `name` is the file's own, which names its recording unless its lines do. */
  read(path: string, name: string): Tracks;
  /** Whether a track may stop at its last phone, however much silence follows. */
  omitsSilence?: boolean;
}

const oneTrack =
  (read: (path: string) => PhoneTrack): Format['read'] =>
  (path, name) =>
    new Map([[name, () => read(path)]]);

/** A folder is read in the first of these that it holds: an aligner's input and its logs lie in .lab and .csv files too. */
const FORMATS: Format[] = [
  { ending: /\.textgrid$/i, read: oneTrack(textGridTrack) },
  { ending: /\.(phn|phones)$/i, read: oneTrack(labelFileTrack) },
  { ending: /\.ctm(\.gz)?$/i, read: ctmTracks, omitsSilence: true },
  { ending: /\.jsonl(\.gz)?$/i, read: jsonTracks },
  { ending: /\.[ct]sv(\.gz)?$/i, read: tableTracks, omitsSilence: true },
  { ending: /\.lab$/i, read: oneTrack(labelFileTrack) },
];

/** More than a codec's padding or an aligner's rounding. */
const LONGEST_OVERHANG = 0.25;

export class Alignments extends NameIndex {
  /** The segments of a recording each ask for its track. */
  private readonly read = new Map<string, PhoneTrack>();

  constructor(
    readonly source: string,
    private readonly tracks: Tracks,
    private readonly omitsSilence = false,
  ) {
    super(tracks.keys());
  }

  get firstName(): string {
    return this.tracks.keys().next().value as string;
  }

  track(name: string): PhoneTrack {
    if (!this.read.has(name)) this.read.set(name, (this.tracks.get(name) as () => PhoneTrack)());
    return this.read.get(name) as PhoneTrack;
  }

  /**
   * Refuses a track that does not fit a recording of this length, or of at least this length, since a wrong rate or a
   * wrong recording would give low scores and no other sign.
   */
  trackOfLength(name: string, seconds: number, atLeast = false): PhoneTrack {
    const track = this.track(name);
    const covered = (track.at(-1)?.end ?? 0) / PHONE_STEPS_PER_SECOND;
    const mayStopEarly = this.omitsSilence && track[0]?.phone === SILENCE && track.at(-1)?.phone !== SILENCE;
    const isShort = covered <= 0.6 * seconds - 0.1 && !mayStopEarly;
    if (!isShort && (atLeast || covered <= seconds + LONGEST_OVERHANG)) return track;
    throw new PretrainError(
      `${this.source}: the phones of "${name}" last ${covered.toFixed(2)} s, and its recording ${seconds.toFixed(2)} s. ` +
        'Check that they belong together, and their rate: lists have a phone for each 10 ms and a unit for each ' +
        '20 ms, and .phn files count samples at 16 kHz.',
    );
  }
}

/** Reads one file, or a folder of them at any depth. A file with none of the known endings is JSON Lines. */
export function readAlignments(path: string): Alignments {
  const isFolder = explained(path, () => fs.statSync(path)).isDirectory();
  // A name that starts with a dot is macOS's note on another file.
  const files = isFolder
    ? explained(path, () => fs.readdirSync(path, { recursive: true, encoding: 'utf8' }))
        .filter((file) => !basename(file).startsWith('.'))
        .sort()
    : [basename(path)];
  const format = FORMATS.find(({ ending }) => files.some((file) => ending.test(file)));
  if (!format && !isFolder) return new Alignments(path, jsonTracks(path));
  if (!format) {
    throw new PretrainError(
      `${path} holds no .TextGrid file, nor a .phn, .ctm, .csv, .lab or .jsonl. Give --phones a folder of those, or one file.`,
    );
  }
  const [tracks, fileOf]: [Tracks, Map<string, string>] = [new Map(), new Map()];
  for (const file of files.filter((name) => format.ending.test(name))) {
    for (const [name, track] of format.read(isFolder ? join(path, file) : path, file.replace(format.ending, ''))) {
      if (fileOf.has(name)) {
        throw new PretrainError(
          `In ${path}, ${fileOf.get(name)} and ${file} both align "${name}". Name one of them alone.`,
        );
      }
      tracks.set(name, track);
      fileOf.set(name, file);
    }
  }
  return new Alignments(path, tracks, format.omitsSilence);
}

/** Phones are short and few, and words are neither. A CTM file of words looks just like one of phones. */
export function phonesWarning({ source }: Alignments, tracks: readonly PhoneTrack[]): string | undefined {
  const spoken = tracks.flat().filter(({ phone }) => phone !== SILENCE);
  if (spoken.length === 0)
    return `${source} holds only silence and empty labels for this audio, so its scores mean nothing.`;
  const kinds = new Set(spoken.map(({ phone }) => phone)).size;
  const seconds = spoken.reduce((sum, { start, end }) => sum + end - start, 0) / spoken.length / PHONE_STEPS_PER_SECOND;
  if (!(seconds > 0.18 && kinds > 5 * Math.sqrt(spoken.length))) return undefined;
  return (
    `${source} seems to hold words and not phones: it has ${formatCount(kinds, 'different label')}, which last ` +
    `${seconds.toFixed(2)} s on average. The scores then cannot be compared with published ones.`
  );
}
