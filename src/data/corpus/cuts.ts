// The stretches of recordings that are used: from --segments, or from Libri-Light's voice-activity files.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { dirname, resolve } from 'node:path';
import { PretrainError } from '../../support/errors.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { parseObject } from '../../support/json.js';
import { lineError, readText } from '../../support/text.js';
import { readSegments } from './segments.js';

/** A start and an end, in samples at 16 kHz. */
export type Cut = [start: number, end: number];

/** Detectors round to their own frames, and decoders differ on a lossy file's padding. */
const TOLERATED_OVERRUN = SAMPLE_RATE / 2;

export function segmentsDigest(file: string): string {
  const hash = createHash('sha256');
  for (const { path, start, end } of readSegments(file)) hash.update(`${JSON.stringify([path, start, end])}\n`);
  return hash.digest('hex');
}

/** The segments of a table, by the recording's absolute path. */
export class SegmentTable {
  /** Start, end and line number, in threes. */
  private readonly rows = new Map<string, number[]>();

  /** A path in the table is looked for below each of `roots`, beside the table, and in the working folder. */
  constructor(
    private readonly file: string,
    corpus: ReadonlySet<string>,
    roots: string[],
  ) {
    const bases = [...roots, dirname(file), '.'];
    const links = roots.map((root) => [`${fs.realpathSync(root)}/`, `${root}/`]);
    const unlinked = (path: string): string[] =>
      links.flatMap(([real, root]) => (path.startsWith(real) ? [root + path.slice(real.length)] : []));
    let latest: { path: string; found?: string } | undefined;
    for (const { line, path, start, end } of readSegments(file)) {
      if (latest?.path !== path) {
        const spellings = [path, path.replaceAll('\\', '/'), path.normalize('NFC'), path.normalize('NFD')];
        const places = [...new Set(spellings)].flatMap((spelling) => bases.map((base) => resolve(base, spelling)));
        latest = { path, found: [...places, ...places.flatMap(unlinked)].find((place) => corpus.has(place)) };
        // A file that lies in the corpus and takes no part, as in a test split, is no mistake.
        const idle = (place: string): boolean => roots.some((root) => place.startsWith(root)) && fs.existsSync(place);
        if (!latest.found && !places.some(idle)) {
          throw lineError(file, line, `${path} is not a file below ${roots[0]}. Give paths relative to that folder.`);
        }
      }
      if (!latest.found) continue;
      if (!this.rows.has(latest.found)) this.rows.set(latest.found, []);
      this.rows.get(latest.found)?.push(start, end, line);
    }
  }

  has(path: string): boolean {
    return this.rows.has(path);
  }

  /** In order of time, without repeats. Undefined for a recording that the table does not name. */
  cuts(path: string, samples: number): Cut[] | undefined {
    const rows = this.rows.get(path);
    if (!rows) return undefined;
    const cuts: Cut[] = [];
    for (let i = 0; i < rows.length; i += 3) {
      if (rows[i + 1] > samples + TOLERATED_OVERRUN) {
        const lengths = `ends at ${rows[i + 1] / SAMPLE_RATE} s, and ${path} lasts ${samples / SAMPLE_RATE} s`;
        throw lineError(this.file, rows[i + 2], `the segment ${lengths}. Times are in seconds, not samples or ms.`);
      }
      cuts.push([Math.min(rows[i], samples), Math.min(rows[i + 1], samples)]);
    }
    cuts.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
    return cuts.filter(([start, end], i) => i === 0 || start !== cuts[i - 1][0] || end !== cuts[i - 1][1]);
  }
}

/** Libri-Light's own script makes pieces of about a minute. Ours keep their short pauses, to stay one stretch. */
const LONGEST_PIECE = 60 * SAMPLE_RATE;
const LONGEST_PAUSE = 2 * SAMPLE_RATE;

/** The speech in a Libri-Light chapter, by the JSON file beside it. Undefined if it has none. */
export function voiceActivity(recording: string, samples: number): Cut[] | undefined {
  const stem = recording.replace(/\.[^./]*$/, '');
  const file = [`${stem}.json`, `${stem}.JSON`].find((path) => fs.existsSync(path));
  if (!file) return undefined;
  // Python writes NaN and Infinity, which are not JSON, for a ratio that it could not measure.
  const metadata = parseObject(readText(file).replace(/("snr":\s*)(NaN|-?Infinity)/, '$1null'));
  const activity = metadata?.voice_activity;
  if (metadata && activity === undefined) return undefined;
  const isPair = (pair: unknown): boolean =>
    Array.isArray(pair) && pair.length === 2 && pair.every(Number.isFinite) && pair[0] >= 0 && pair[1] >= pair[0];
  if (!Array.isArray(activity) || !activity.every(isPair)) {
    throw new PretrainError(
      `${file} is not JSON with "voice_activity": [[start, end], ...]. Restore it, or remove it to use the whole chapter.`,
    );
  }
  const cuts: Cut[] = [];
  for (const times of (activity as Cut[]).sort((a, b) => a[0] - b[0])) {
    const [start, end] = times.map((seconds) => Math.min(samples, Math.round(seconds * SAMPLE_RATE)));
    const last = cuts.at(-1);
    if (last && start - last[1] <= LONGEST_PAUSE && end - last[0] <= LONGEST_PIECE) last[1] = Math.max(last[1], end);
    else cuts.push([start, end]);
  }
  return cuts;
}
