// Lhotse's manifests: cuts, or recordings with their supervisions. Those of Shar name audio in the tars beside them.

import { basename, dirname, join } from 'node:path';
import { groupBy } from '../../support/collections.js';
import { PretrainError } from '../../support/errors.js';
import { parseObject } from '../../support/json.js';
import { lineError } from '../../support/text.js';
import { segmentAt } from './columns.js';
import { decodedBy } from './commands.js';
import { readObjects } from './json-lines.js';
import type { Row, Source, SourceFile } from './source.js';

interface Stretch {
  id: string;
  start: number;
  duration: number;
  channel?: number | number[];
  text?: string;
  speaker?: string;
  recording_id?: string;
}

interface Recording {
  id: string;
  duration: number;
  sources: { type: string; channels?: number[]; source: string }[];
  transforms?: { name: string }[];
}

interface Cut extends Stretch {
  recording?: Recording;
  /** Their times count from the cut's start. */
  supervisions?: Stretch[];
}

/** Lengths are rounded to the recording's own samples. */
const SAME_SECONDS = 1e-3;
/** A supervision may pass the edge of its audio by this much, which is less than a sound. */
const OVERHANG_SECONDS = 0.05;

export const lhotse: Source = {
  // Supervisions are read with their recordings.
  names: /^(.*[-_.])?(cuts|recordings)([-_.].*)?\.jsonl(\.gz)?$/,
  takes(file): boolean {
    const [first] = file.lines();
    const keys = Object.keys(parseObject(first?.text ?? '') ?? {});
    return (
      keys.includes('id') && ['sources', 'supervisions', 'tracks', 'recording_id'].some((key) => keys.includes(key))
    );
  },
  *rows(file, texts): Generator<Row> {
    let supervised: Map<string, Stretch[]> | undefined;
    for (const [line, record] of readObjects(file.path, file.lines())) {
      if (record.recording_id) {
        throw new PretrainError(`${file.path} holds Lhotse's supervisions. Name the recordings beside it, or cuts.`);
      }
      let cut = record as unknown as Cut;
      if (record.sources) {
        const recording = record as unknown as Recording;
        supervised ??= supervisionsBeside(file);
        cut = {
          id: recording.id,
          start: 0,
          duration: recording.duration,
          recording,
          supervisions: supervised.get(cut.id),
        };
        supervised.delete(cut.id);
      }
      yield* rowsOf(cut, file.path, line, texts);
    }
    for (const path of supervised?.keys() ?? [])
      yield { line: 0, path, problem: 'no audio: only supervisions name it' };
  },
};

export function namedAsSupervisions(name: string): boolean {
  return /supervisions.*\.jsonl(\.gz)?$/.test(basename(name));
}

/** Beside Shar's cuts.N.jsonl.gz, each FIELD.N.tar holds features or other audio under the same ids. */
export function isOtherSharField(name: string, siblings: ReadonlySet<string>): boolean {
  const [, field, shard] = /^(\w+)\.(\d+)\.tar(\.gz)?$/.exec(basename(name)) ?? [];
  const isThere = (other: string): boolean => ['', '.gz'].some((end) => siblings.has(join(dirname(name), other + end)));
  return Boolean(field) && field !== 'recording' && isThere(`cuts.${shard}.jsonl`) && isThere(`recording.${shard}.tar`);
}

function supervisionsBeside({ path: recordings, files }: SourceFile): Map<string, Stretch[]> {
  const path = join(dirname(recordings), basename(recordings).replace('recordings', 'supervisions'));
  const records = path !== recordings && files.exists(path) ? readObjects(path, files.lines(path)) : [];
  const supervisions = Array.from(records, ([, record]) => record as unknown as Stretch);
  return groupBy(supervisions, ({ recording_id }) => `${recording_id}`);
}

/** One for each supervision or, with none, for the cut itself. */
function* rowsOf(cut: Cut, file: string, line: number, texts: boolean): Generator<Row> {
  const { recording, supervisions } = cut;
  const refused = (problem: string): Row => ({ line, path: `${cut.id}`, problem });
  if (!Array.isArray(recording?.sources)) return yield refused('no recording: it is a mixed cut, or has only features');
  const change = recording.transforms?.find(({ name }) => name !== 'Resample');
  if (change) return yield refused(`augmented: Lhotse's ${change.name} is not applied here`);

  // Shar stores only the cut's own audio, whatever start the cut had in its recording.
  const isShar =
    recording.sources[0]?.type === 'shar' && Math.abs(recording.duration - cut.duration) < OVERHANG_SECONDS;
  const stretches = (supervisions?.length ? supervisions : [{ ...cut, start: 0 }]).map((stretch) => {
    const from = (isShar ? 0 : cut.start) + stretch.start;
    const to = from + stretch.duration;
    if (!(to >= from))
      throw lineError(file, line, `${stretch.id} has no start and duration in seconds. Write the manifest again.`);
    // The end of a recording that was never cut is judged as any segment's is.
    const isCut = cut.channel !== undefined;
    const overhangs = from < -OVERHANG_SECONDS || (isCut && to > recording.duration + OVERHANG_SECONDS);
    return { ...stretch, from: Math.max(0, from), to: overhangs ? Math.min(to, recording.duration) : to, overhangs };
  });

  for (const { id, from, to, overhangs, channel = cut.channel, text, speaker } of stretches) {
    const audio = audioOf(recording, channel, cut.id, file);
    if (typeof audio === 'string') yield refused(audio);
    else if (overhangs && texts)
      yield { ...audio, line, problem: `cut off: the audio holds only a part of the supervision ${id}` };
    else if (
      !overhangs ||
      (to > from && !stretches.some((other) => !other.overhangs && other.from <= from && other.to >= to))
    ) {
      const whole = from < SAME_SECONDS && Math.abs(to - recording.duration) < SAME_SECONDS;
      const segment = whole ? undefined : segmentAt(from, to, file, line);
      yield {
        ...audio,
        line,
        id: `${id}`,
        text: overhangs ? undefined : text?.toString(),
        speaker: speaker?.toString(),
        segment,
      };
    }
  }
}

/** The file and the channel in it, or why there is none. Of several channels, all are mixed, or else the first is read. */
function audioOf(
  recording: Recording,
  channel: Stretch['channel'],
  cutId: string,
  file: string,
): Pick<Row, 'path' | 'storedAs' | 'channel'> | string {
  const wanted = [channel ?? []].flat();
  const has = ({ channels }: Recording['sources'][number]): boolean =>
    wanted.length === 0 || !Array.isArray(channels) || wanted.some((one) => channels.includes(one));
  const source = recording.sources.find(has);
  if (!source) return `no such channel: its recording has no channel ${wanted.join(' or ')}`;
  const held = Array.isArray(source.channels) ? source.channels : [];
  const isMix = wanted.length === 0 || held.every((one) => wanted.includes(one));
  const own = isMix ? {} : { channel: { number: held.findIndex((one) => wanted.includes(one)) } };
  if (source.type === 'file') return { path: `${source.source}`, ...own };
  if (source.type === 'shar') {
    // An id may itself end like a file's name, so it is given an ending. Any ending finds the audio.
    const shard = basename(file).replace(/^cuts(\.\d+)\.jsonl.*/, 'recording$1.tar');
    return {
      path: `${cutId}`,
      storedAs: [`${shard}/`, `${shard}.gz/`, ''].map((folder) => `${folder}${cutId}.flac`),
      ...own,
    };
  }
  const decoded = source.type === 'command' ? decodedBy(`${source.source}`) : undefined;
  return decoded
    ? { ...decoded, ...own }
    : `not a file: its source is of the type "${source.type}", which is never run or fetched`;
}
