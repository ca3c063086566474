// Where an export goes, and what it may not replace.
import fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { EXPORT_MARK, readJsonObject, SETTINGS_FILES } from '../checkpoints/huggingface.js';
import { externalDataPath } from '../formats/onnx-file.js';
import { WEIGHT_FILES } from '../formats/weight-names.js';
import { UsageError } from '../support/errors.js';
import { explained, followLinks, isStream } from '../support/files.js';
import { refuseOverwrites } from '../support/outputs.js';
import { TOKENIZER_FILES } from './huggingface.js';
import { EXPORT_NAMES, type ExportOptions } from './options.js';

export const ONNX_IN_FOLDER = join('onnx', EXPORT_NAMES.onnx);

/** Of the 255 that a name may have, some are needed for the endings of the files beside it. */
const MAX_NAME_BYTES = 240;

export interface Destination {
  /** The file, or the Hugging Face folder, as the user knows it. */
  path: string;
  folder: string;
  /** The file, below `folder`, without which nothing loads. It goes last, so a mix of two exports never has one. */
  main: string;
  /** What an earlier export may have left, and must not outlast it. */
  stale: readonly string[];
}

export function destinationOf(options: ExportOptions): Destination {
  const { format, output, checkpoint, codebook } = options;
  if (Buffer.byteLength(basename(output)) > MAX_NAME_BYTES) {
    throw new UsageError(`The name in --output has more than ${MAX_NAME_BYTES} bytes. Choose a shorter one.`);
  }
  if (explained(output, () => isStream(output))) {
    throw new UsageError(`--output ${output} is a pipe or a device. Name a file: an export is checked where it lies.`);
  }
  const destination = format === 'huggingface' ? folderDestination(output) : fileDestination(options);
  const names = format === 'huggingface' ? [destination.main, ...WEIGHT_FILES] : [destination.main];
  const outputs = names.map((name) => join(destination.folder, name));
  // A folder that is read may hold exports too, so only its model counts.
  const modelIn = (folder: string): string[] => WEIGHT_FILES.map((name) => join(folder, name));
  const inputs = [checkpoint, codebook].flatMap((input) => (input && isFolder(input) ? modelIn(input) : input));
  refuseOverwrites('--output', outputs, inputs);
  return destination;
}

function isFolder(path: string): boolean {
  return fs.existsSync(path) && fs.statSync(path).isDirectory();
}

/** A link stays, and its target is replaced. */
function fileDestination({ output, format }: ExportOptions): Destination {
  const path = /[/\\]$/.test(output) || isFolder(output) ? join(output, EXPORT_NAMES[format]) : output;
  const target = explained(path, () => followLinks(path));
  const isOtherFormat = (name: string): boolean =>
    /\.(safetensors|json)$/.test(name) || (format === 'onnx' && /\.(pt|pth|ckpt|bin)$/.test(name));
  if ([path, target].some(isOtherFormat)) {
    throw new UsageError(
      `--output ${output} has the ending of another format. Use a name like ${EXPORT_NAMES[format]}.`,
    );
  }
  const main = basename(target);
  return { path, folder: dirname(target), main, stale: format === 'onnx' ? [externalDataPath(main)] : [] };
}

/** A folder may hold anything but a model or settings that are not an earlier export of ours. */
function folderDestination(folder: string): Destination {
  const main = 'config.json';
  const exists = (name: string): boolean => fs.existsSync(join(folder, name));
  // transformers keeps our mark when it saves a model that was trained on from an export, and adds its own.
  const config = readJsonObject(folder, main);
  const isOurs = config ? EXPORT_MARK in config && !('transformers_version' in config) : exists(`.${main}.partial`);
  const taken = [...SETTINGS_FILES, ...WEIGHT_FILES, ...TOKENIZER_FILES, ONNX_IN_FOLDER].find(exists);
  if (taken && !isOurs) {
    throw new UsageError(`${folder} already has a ${taken} that is not an earlier export. Choose another --output.`);
  }
  return { path: folder, folder, main, stale: isOurs ? [...TOKENIZER_FILES, externalDataPath(ONNX_IN_FOLDER)] : [] };
}
