// Where a command's timed words go: to a file for each recording, or to stdout.

import { existsSync } from 'node:fs';
import { dirname, extname, join, relative, resolve } from 'node:path';
import { recordDraft } from '../../data/sources/annotations/draft-record.js';
import type { Located } from '../../data/sources/annotations/locate.js';
import { FORMATS, type FormatName, type TimedText } from '../../decode/formats.js';
import { pathCell, tableRow } from '../../formats/tsv.js';
import type { TranscribeOptions } from '../../settings/inference.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { makeFolder } from '../../support/files.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { Outputs } from '../../support/outputs.js';
import { WrittenRecord } from '../../support/written.js';
import { type AudioInput, recordingPath, wholeInput } from './audio-inputs.js';
import { alignedTiers, copiedTiers, draftTiers, elanTarget, type Heard, later } from './tiers.js';

export function besideAudio(path: string, ending: string): string {
  return path.slice(0, path.length - extname(path).length) + ending;
}

type Request = Partial<TranscribeOptions> & { format: FormatName };

/** Of one input, on its own clock. */
export interface Transcript {
  stretches: Heard[];
  samples: number;
  /** More, if the input is a segment. */
  recordingSamples: number;
}

export interface TimedOutput {
  write(input: AudioInput, transcript: Transcript): void;
  /** Writes the recordings of which some segment failed. */
  finish(): void;
}

/** Present for text that a model wrote. */
interface Drafting {
  originalOf(input: AudioInput): Located | undefined;
  /** Told of each draft that is a file of its own, or could be saved as one. */
  onDraft(subject: AudioInput, content: string): void;
}

type Write = (subject: AudioInput, transcript: Transcript) => void;

const CHARACTERS_AT_ONCE = 1 << 16;

/** What one output speaks of. A file that is opened beside its recording has all the segments of that. */
function subjectOf(format: FormatName, input: AudioInput): AudioInput {
  return FORMATS[format].joins ? input : wholeInput(input);
}

export function outputFile({ format, output }: Request, input: AudioInput): string | undefined {
  return output === undefined ? undefined : join(output, subjectOf(format, input).name + FORMATS[format].extension);
}

/** To follow a command's last sentence. */
export function whereWritten({ output }: { output?: string }): string {
  return output === undefined ? '' : ` The results are in ${output}.`;
}

/** Checks the outputs before any work. `sources` are the files that the command reads, beside the audio. */
export function openTimedOutput(
  options: Request,
  inputs: readonly AudioInput[],
  sources: readonly (string | undefined)[],
  monitor: Monitor,
  drafting?: Drafting,
): TimedOutput {
  const { format, output } = options;
  const subjects = inputs.map((input) => subjectOf(format, input));
  const write =
    output === undefined
      ? toStdout(format, subjects, monitor, drafting)
      : intoFolder({ ...options, output }, subjects, sources, drafting);
  if (FORMATS[format].joins) return { write, finish: () => {} };

  const left = new Map<string, number>();
  for (const { path } of subjects) left.set(path, (left.get(path) ?? 0) + 1);
  const waiting = new Map<string, Parameters<Write>>();
  const flush = (path: string, [subject, transcript]: Parameters<Write>): void => {
    waiting.delete(path);
    write(subject, { ...transcript, stretches: transcript.stretches.sort((a, b) => a.start - b.start) });
  };
  return {
    write(input, { stretches, recordingSamples }): void {
      const subject = wholeInput(input);
      const whole = waiting.get(subject.path) ?? [
        subject,
        { stretches: [], samples: recordingSamples, recordingSamples },
      ];
      waiting.set(subject.path, whole);
      // An input that is named twice is heard twice.
      const isNew = ({ start, end }: Heard): boolean =>
        !whole[1].stretches.some((one) => one.start === start && one.end === end);
      for (const heard of stretches.map((one) => later(one, input.segment?.start ?? 0)).filter(isNew))
        whole[1].stretches.push(heard);
      left.set(subject.path, (left.get(subject.path) as number) - 1);
      if (left.get(subject.path) === 0) flush(subject.path, whole);
    },
    finish(): void {
      for (const [path, whole] of waiting) flush(path, whole);
    },
  };
}

function toStdout(format: FormatName, subjects: readonly AudioInput[], monitor: Monitor, drafting?: Drafting): Write {
  const { extension, joins } = FORMATS[format];
  const count = new Set(subjects.map(({ path }) => path)).size;
  if (!joins && count > 1) {
    throw new UsageError(
      `A ${extension} file holds one recording, and there are ${formatCount(count)}. Name a folder with --output.`,
    );
  }
  return (subject, transcript) => {
    const lines = [...linesOf(format, subject, transcript, '.', drafting)];
    const message = format === 'text' ? rowOf(subject.path, lines[0]) : lines.join('\n');
    if (!joins) drafting?.onDraft(subject, message);
    if (lines.length > 0) monitor.report({ type: 'output', message });
  };
}

/** One line, whatever the path holds. */
export function rowOf(audio: string, text: string): string {
  const path = pathCell(audio);
  return /[\t\r\n]/.test(path) ? `${JSON.stringify(path)}\t${tableRow([text], '\t')}` : tableRow([path, text], '\t');
}

function linesOf(
  format: FormatName,
  subject: AudioInput,
  { stretches, samples }: Transcript,
  folder: string,
  drafting?: Drafting,
): Iterable<string> {
  const words = stretches.flatMap((stretch) => stretch.words);
  const text: TimedText = { audio: subject.path, name: subject.name, words, seconds: samples / SAMPLE_RATE };
  text.isDraft = drafting !== undefined;
  const [original, isElan] = [drafting?.originalOf(subject), format === 'eaf'];
  if (drafting && FORMATS[format].hasTiers)
    text.tiers = [...copiedTiers(original, isElan), ...draftTiers(stretches, original?.tiers ?? [])];
  if (isElan) {
    text.tiers ??= alignedTiers(stretches);
    text.elan = elanTarget(recordingPath(subject), folder, original);
  }
  return FORMATS[format].lines(text);
}

function intoFolder(
  options: Request & { output: string },
  subjects: readonly AudioInput[],
  sources: readonly (string | undefined)[],
  drafting?: Drafting,
): Write {
  const { format, output, overwrite, checkpoint, lm } = options;
  const fileOf = (subject: AudioInput): string => outputFile(options, subject) as string;
  const byFile = new Map<string, AudioInput>();
  for (const subject of subjects) {
    const other = byFile.get(fileOf(subject));
    if (other && other.path !== subject.path) {
      throw new UsageError(
        `${other.path} and ${subject.path} would both be written to ${fileOf(subject)}. Rename one, or give each an --output.`,
      );
    }
    byFile.set(fileOf(subject), subject);
  }

  // Paths count from the output, so that a project may be moved, and the call made from any folder.
  const placeOf = (path?: string): string | undefined => (path && existsSync(path) ? relative(output, path) : path);
  const { select, normalize, beamSize, lmWeight, wordScore, hotwords } = options;
  const command = drafting ? 'transcribe' : 'align';
  const call = [command, placeOf(checkpoint), select, normalize, placeOf(lm), beamSize, lmWeight, wordScore, hotwords];
  const requestOf = ({ path }: AudioInput): unknown => [call, relative(output, path)];

  const outputs = new Outputs({ flag: '--output', overwrite }, { record: new WrittenRecord(output) });
  // A file may be replaced by its own copy, which loses nothing.
  const texts = subjects.map((subject) => {
    const original = drafting?.originalOf(subject)?.file;
    return drafting
      ? original === resolve(fileOf(subject))
        ? undefined
        : original
      : besideAudio(subject.file, '.txt');
  });
  outputs.check(
    Array.from(byFile, ([path, subject]) => [path, requestOf(subject)]),
    [...subjects.map(({ file }) => file), ...texts, ...sources],
  );
  makeFolder(output);
  return (subject, transcript) => {
    const path = fileOf(subject);
    const file = outputs.open(path, requestOf(subject));
    try {
      const { hasTiers } = FORMATS[format];
      let content = '';
      for (const line of linesOf(format, subject, transcript, dirname(path), drafting)) {
        content += `${line}\n`;
        if (!hasTiers || content.length < CHARACTERS_AT_ONCE) continue;
        file.write(content);
        content = '';
      }
      file.write(content);
      if (drafting) {
        const { channel, segment } = subject;
        const start = (segment?.start ?? 0) / SAMPLE_RATE;
        const stretch = segment && { start, end: start + transcript.samples / SAMPLE_RATE };
        const audio = relative(dirname(path), recordingPath(subject));
        recordDraft(path, { audio, channel, stretch, content: hasTiers ? undefined : content });
        drafting.onDraft(subject, content);
      }
      file.commit();
    } finally {
      file.discard();
    }
  };
}
