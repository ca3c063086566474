// Phone alignments that the user brings: JSON Lines, or Praat TextGrids as forced aligners write them.
import fs from 'node:fs';
import { basename, join } from 'node:path';
import { PretrainError } from '../support/errors.js';
import { explained } from '../support/files.js';
import { lineError } from '../support/text.js';
import { type IntervalTier, readTextGrid } from './textgrid.js';
import { readUtteranceLines } from './utterance-lines.js';

export const PHONE_STEPS_PER_SECOND = 100;

/** Phones in order, each from its first 10 ms step up to its `end`. */
export type PhoneTrack = readonly { phone: string; start: number; end: number }[];

const SILENCE = 'SIL';
const TEXTGRID = /\.textgrid$/i;
/** In order of preference: beside a tier of phones, "phono" and "segments" hold whole utterances. */
const PHONE_TIERS = [/(^|[^a-z])(phones?|phonemes?|phn|mau)$/i, /(^|[^a-z])(phono|segments?)$/i];

export class Alignments {
  /** Each name, split into folders and file, under its last part. */
  private readonly byLastPart = new Map<string, { parts: string[]; name: string }[]>();

  constructor(
    readonly source: string,
    /** Read on demand, since a corpus may have 300,000 TextGrids and few of them are needed. */
    private readonly tracks: ReadonlyMap<string, () => PhoneTrack>,
  ) {
    for (const name of tracks.keys()) {
      const parts = partsOf(name);
      const namesakes = this.byLastPart.get(parts[0]) ?? [];
      namesakes.push({ parts, name });
      this.byLastPart.set(parts[0], namesakes);
    }
  }

  get firstName(): string {
    return this.tracks.keys().next().value as string;
  }

  /**
   * Finds the name of each of these recordings. A name goes only to those that share most of it, so that where ann/1 is
   * aligned and bo/1 is not, bo/1 gets nothing.
   */
  namesAmong(paths: Iterable<string>): (path: string) => string | undefined {
    const most = new Map<string, number>();
    for (const path of paths) {
      const found = this.match(path);
      if (found) most.set(found.name, Math.max(found.shared, most.get(found.name) ?? 0));
    }
    return (path) => {
      const found = this.match(path);
      return found && found.shared === most.get(found.name) ? found.name : undefined;
    };
  }

  /** The name that shares most folders with a recording's path, with or without its extension. A tie is none. */
  private match(path: string): { name: string; shared: number } | undefined {
    const [file, ...folders] = partsOf(path);
    const candidates = [...new Set([file, file.replace(/\.[^.]*$/, '')])].flatMap(
      (key) => this.byLastPart.get(key) ?? [],
    );
    const [best, second] = candidates
      .map(({ parts, name }) => {
        let shared = 0;
        while (shared < folders.length && parts[shared + 1] === folders[shared]) shared++;
        return { name, shared };
      })
      .sort((a, b) => b.shared - a.shared);
    return best?.shared === second?.shared ? undefined : best;
  }

  track(name: string): PhoneTrack {
    return (this.tracks.get(name) as () => PhoneTrack)();
  }

  /**
   * Refuses a track that does not fit a recording of this length, or of at least this length, since a wrong rate
   * would give low scores and no other sign.
   */
  trackOfLength(name: string, seconds: number, atLeast = false): PhoneTrack {
    const track = this.track(name);
    const covered = (track.at(-1)?.end ?? 0) / PHONE_STEPS_PER_SECOND;
    if (covered > 0.6 * seconds - 0.1 && (atLeast || covered < 1.1 * seconds + 0.5)) return track;
    throw new PretrainError(
      `${this.source}: the phones of "${name}" last ${covered.toFixed(2)} s, and its recording ${seconds.toFixed(2)} s. ` +
        'Check that they belong together, with a phone for each 10 ms and a unit for each 20 ms.',
    );
  }
}

/** Reads JSON Lines with a phone for each 10 ms, one TextGrid, or a folder of TextGrids at any depth. */
export function readAlignments(path: string): Alignments {
  const isFolder = explained(path, () => fs.statSync(path)).isDirectory();
  if (!isFolder && !TEXTGRID.test(path)) return new Alignments(path, jsonTracks(path));
  const files = isFolder ? explained(path, () => fs.readdirSync(path, { recursive: true, encoding: 'utf8' })) : [];
  // A name that starts with a dot is macOS's note on another file.
  const grids = files.filter((file) => TEXTGRID.test(file) && !basename(file).startsWith('.')).sort();
  const paths = isFolder ? grids.map((file) => [file, join(path, file)]) : [[basename(path), path]];
  if (paths.length === 0) {
    throw new PretrainError(`${path} holds no .TextGrid file. Give --phones a folder of them, or a JSON Lines file.`);
  }
  return new Alignments(
    path,
    new Map(paths.map(([file, full]) => [file.replace(TEXTGRID, ''), () => gridTrack(full)])),
  );
}

/** The phones of `frames` frames of the model from `firstStep` on, with times counted from there. */
export function excerpt(track: PhoneTrack, firstStep: number, frames: number): PhoneTrack {
  return track
    .filter(({ start, end }) => end > firstStep && start < firstStep + 2 * frames)
    .map(({ phone, start, end }) => ({
      phone,
      start: Math.max(0, start - firstStep),
      end: Math.min(2 * frames, end - firstStep),
    }));
}

/** From the file's name up to the outermost folder. */
function partsOf(path: string): string[] {
  return path.normalize('NFC').split(/[\\/]/).reverse();
}

function jsonTracks(path: string): Map<string, () => PhoneTrack> {
  const tracks = new Map<string, () => PhoneTrack>();
  for (const { line, name, items } of readUtteranceLines(path, 'phones')) {
    const track: { phone: string; start: number; end: number }[] = [];
    items.forEach((item, step) => {
      if (typeof item !== 'string' && typeof item !== 'number') {
        throw lineError(path, line, `phone ${step + 1} is not a name. Give one phone's name for each 10 ms.`);
      }
      if (item === items[step - 1]) track[track.length - 1].end++;
      else track.push({ phone: plainPhone(String(item)), start: step, end: step + 1 });
    });
    tracks.set(name, () => track);
  }
  return tracks;
}

function gridTrack(path: string): PhoneTrack {
  const tiers = phoneTiers(path, readTextGrid(path));
  const step = (seconds: number): number => Math.max(0, Math.round(seconds * PHONE_STEPS_PER_SECOND));
  const intervals = tiers.flatMap((tier) => tier.intervals).sort((a, b) => a.start - b.start);
  const track: { phone: string; start: number; end: number }[] = [];
  const extend = (phone: string, end: number): void => {
    const start = track.at(-1)?.end ?? 0;
    if (end > start) track.push({ phone, start, end });
  };
  // Silence is whatever lies between phones, which also merges the tiers of several speakers.
  let end = 0;
  for (const interval of intervals) {
    const phone = plainPhone(interval.text);
    end = Math.max(end, step(interval.end));
    if (phone === SILENCE) continue;
    extend(SILENCE, step(interval.start));
    extend(phone, step(interval.end));
  }
  extend(SILENCE, end);
  return track;
}

function phoneTiers(path: string, tiers: IntervalTier[]): IntervalTier[] {
  for (const pattern of PHONE_TIERS) {
    const named = tiers.filter(({ name }) => pattern.test(name.trim()));
    if (named.length > 0) return named;
  }
  if (tiers.length === 1 && !/word/i.test(tiers[0].name)) return tiers;
  const found = tiers.map(({ name }) => `"${name}"`).join(', ') || 'none';
  throw new PretrainError(`${path} has no tier of phones (its interval tiers: ${found}). Name that tier "phones".`);
}

/** Without Kaldi's mark of the place in the word or ARPAbet's stress, as the published scores are counted. */
function plainPhone(label: string): string {
  const phone = label
    .trim()
    .normalize('NFC')
    .replace(/(?<=.)_[BIES]$/, '')
    .replace(/^([AEIOU][AEHORWY])[012]$/, '$1');
  return /^(|sil|sp|<sil>|<eps>|<p:>|h#|pau)$/i.test(phone) ? SILENCE : phone;
}
