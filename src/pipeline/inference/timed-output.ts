// Where a command's timed words go: to a file for each recording, or to stdout.
import { existsSync } from 'node:fs';
import { extname, join, resolve } from 'node:path';
import { FORMATS, type FormatName } from '../../decode/formats.js';
import type { Word } from '../../decode/index.js';
import { UsageError } from '../../support/errors.js';
import type { Monitor } from '../../support/events.js';
import { makeFolder, writeAtomically } from '../../support/files.js';
import { formatCount } from '../../support/format.js';
import { SAMPLE_RATE } from '../../support/frames.js';
import { refuseOverwrites } from '../../support/outputs.js';
import type { AudioInput } from './audio-inputs.js';

export interface OutputOptions {
  format?: FormatName;
  /** A folder, for a file for each recording. Without it, each recording's lines are an 'output' event. */
  output?: string;
}

export function besideAudio(path: string, ending: string): string {
  return path.slice(0, path.length - extname(path).length) + ending;
}

/** Checks the outputs before any work. `sources` are the files that the command reads, beside the audio. */
export function openTimedOutput(
  { format, output }: OutputOptions & { format: FormatName },
  inputs: readonly AudioInput[],
  sources: readonly (string | undefined)[],
  monitor: Monitor,
): (input: AudioInput, words: readonly Word[], samples: number) => void {
  const { extension, joins, lines } = FORMATS[format];
  const fileOf = (folder: string, { name }: AudioInput): string => join(folder, name + extension);
  if (output !== undefined) {
    const files = inputs.map((input) => fileOf(output, input));
    const names = new Map(files.map((file, i) => [file, inputs[i].path]));
    const first = inputs.findIndex(({ path }, i) => names.get(files[i]) !== path);
    if (first >= 0) {
      const [one, other] = [inputs[first].path, names.get(files[first])];
      throw new UsageError(
        `${one} and ${other} would both be written to ${files[first]}. Rename one, or run them apart.`,
      );
    }
    const transcript = files.find(
      (file, i) => resolve(file) === resolve(besideAudio(inputs[i].file, '.txt')) && existsSync(file),
    );
    if (transcript)
      throw new UsageError(`${transcript} lies beside its audio, and may be its transcript. Choose another --output.`);
    refuseOverwrites('--output', names.keys(), [...inputs.map(({ file }) => file), ...sources]);
    makeFolder(output);
  } else if (!joins && inputs.length > 1) {
    const count = formatCount(inputs.length);
    throw new UsageError(
      `A ${extension} file holds one recording, and there are ${count}. Name a folder with --output.`,
    );
  }
  return (input, words, samples) => {
    const { path: audio, name } = input;
    const text = lines({ audio, name, words, seconds: samples / SAMPLE_RATE });
    if (output !== undefined) return writeAtomically(fileOf(output, input), text.map((line) => `${line}\n`).join(''));
    const label = format === 'text' ? `${/[\t\r\n]/.test(audio) ? JSON.stringify(audio) : audio}\t` : '';
    if (text.length > 0) monitor.report({ type: 'output', message: label + text.join('\n') });
  };
}
