// Where an export goes, and what it may not replace.

import fs from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { EXPORT_MARK, MODEL_CARD, readJsonObject, SETTINGS_FILES } from '../checkpoints/huggingface.js';
import { externalDataPath } from '../formats/onnx-file.js';
import { WEIGHT_FILES } from '../formats/weight-names.js';
import { UsageError } from '../support/errors.js';
import { explained, followLinks, isStream } from '../support/files.js';
import { beginsWith, type Inputs, type Kind, Outputs } from '../support/outputs.js';
import { statOf } from '../support/paths.js';
import { checksumOf, RECORD_FOLDER, WrittenRecord } from '../support/written.js';
import { TOKENIZER_FILES } from './huggingface.js';
import { EXPORT_NAMES, type ExportFormat } from './options.js';

export const ONNX_IN_FOLDER = join('onnx', EXPORT_NAMES.onnx);

/** Of the 255 that a name may have, some are needed for the endings of the files beside it. */
const MAX_NAME_BYTES = 240;
const isFolder = (path: string): boolean => statOf(path)?.isDirectory() ?? false;

/** By the producer's name, and by the fixed version and date of the archive's first record. */
const FILE_KINDS: Record<string, Kind> = {
  onnx: { name: 'an ONNX file that hubert-pretrain exported', is: beginsWith(/^.{4}hubert-pretrain/s) },
  torchaudio: {
    name: 'a torchaudio file that hubert-pretrain exported',
    is: beginsWith(/^PK..-\0{7}!\0.{16}archive\/data\.pkl/s),
  },
};

export interface Destination {
  /** The file, or the Hugging Face folder, as the user knows it. */
  path: string;
  folder: string;
  /** The file, below `folder`, without which nothing loads. It goes last, so a mix of two exports never has one. */
  main: string;
  /** What an earlier export may have left, and must not outlast it. */
  stale: readonly string[];
  outputs: Outputs;
  /** What an earlier export must have been asked for, to be replaced. Absent where the user gave the name. */
  request?: unknown;
  /** Whether a folder's README.md is someone's own, or was edited, and so stays in place of a new model card. */
  keepsCard?: boolean;
}

export interface Wanted {
  format: ExportFormat;
  output: string;
  overwrite?: boolean;
  checkpoint: string;
  codebook?: string;
  /** All else that decides the content, by which an earlier export is known to be the same. */
  variant: unknown[];
}

/** Refuses what may not be replaced. `others` are further files that must stay. */
export function destinationOf(options: Wanted, others: Inputs = []): Destination {
  const { format, output, checkpoint, codebook } = options;
  if (Buffer.byteLength(basename(output)) > MAX_NAME_BYTES) {
    throw new UsageError(`The name in --output has more than ${MAX_NAME_BYTES} bytes. Choose a shorter one.`);
  }
  if (explained(output, () => isStream(output))) {
    throw new UsageError(`--output ${output} is a pipe or a device. Name a file: an export is checked where it lies.`);
  }
  const { names, ...destination } = format === 'huggingface' ? folderDestination(options) : fileDestination(options);
  function* inputs(): Generator<string | undefined> {
    for (const input of [checkpoint, codebook, ...others]) {
      // A folder's weights are an input even if they are an earlier export.
      if (input && isFolder(input)) yield* WEIGHT_FILES.map((name) => join(input, name));
      // Otherwise a folder that is read may hold exports, under the names that we give them.
      if (!input || !isFolder(input) || destination.request === undefined) yield input;
    }
  }
  destination.outputs.check(
    names.map((name) => [join(destination.folder, name), destination.request]),
    inputs(),
  );
  return destination;
}

/** With the files, below its folder, that the export would replace, remove or stand in for. */
type Planned = Destination & { names: string[] };

/** A link stays, and its target is replaced. */
function fileDestination(options: Wanted): Planned {
  const { output, format, overwrite } = options;
  const isDerived = /[/\\]$/.test(output) || isFolder(output);
  const path = isDerived ? join(output, EXPORT_NAMES[format]) : output;
  const target = explained(path, () => followLinks(path));
  const isOtherFormat = (name: string): boolean =>
    /\.(safetensors|json)$/.test(name) || (format === 'onnx' && /\.(pt|pth|ckpt|bin)$/.test(name));
  if ([path, target].some(isOtherFormat)) {
    throw new UsageError(
      `--output ${output} has the ending of another format. Use a name like ${EXPORT_NAMES[format]}.`,
    );
  }
  const [folder, main] = [dirname(target), basename(target)];
  const stale = format === 'onnx' ? [externalDataPath(main)] : [];
  const { name, is } = FILE_KINDS[format];
  // Weights that lie beside the file have no mark of their own.
  const kind = { name, is: (): boolean => fs.existsSync(target) && is(target) };
  const known = isDerived ? { record: new WrittenRecord(folder) } : { kind };
  const outputs = new Outputs({ flag: '--output', overwrite }, known);
  const request = isDerived ? requestOf(options, folder) : undefined;
  return { path, folder, main, stale, outputs, request, names: [main, ...stale] };
}

function requestOf({ checkpoint, codebook, variant }: Wanted, folder: string): unknown {
  const places = [checkpoint, codebook].map((path) => (path && fs.existsSync(path) ? relative(folder, path) : path));
  return [places, ...variant];
}

/** A folder may hold anything but a model or settings that are not an earlier export of ours, as we left it. */
function folderDestination({ output: folder, overwrite }: Wanted): Planned {
  const main = 'config.json';
  const exists = (name: string): boolean => fs.existsSync(join(folder, name));
  // transformers keeps our mark when it saves a model that was trained on from an export, and adds its own.
  const config = readJsonObject(folder, main);
  const isMarked = config ? EXPORT_MARK in config && !('transformers_version' in config) : exists(`.${main}.partial`);
  const hasRecord = exists(RECORD_FOLDER);
  const kind = { name: 'an earlier export', is: (): boolean => isMarked && !hasRecord };
  const record = new WrittenRecord(folder);
  const outputs = new Outputs({ flag: '--output', overwrite }, { kind, record });
  const stale = [...TOKENIZER_FILES, ONNX_IN_FOLDER, externalDataPath(ONNX_IN_FOLDER)];
  const card = join(folder, MODEL_CARD);
  const isOurs = ({ checksum }: { checksum: string }): boolean => checksum === checksumOf(card);
  const keepsCard = exists(MODEL_CARD) && !record.versionsOf([card])[0].some(isOurs);
  const own = [main, 'model.safetensors', 'preprocessor_config.json', ...stale, ...(keepsCard ? [] : [MODEL_CARD])];
  const names = [...new Set(isMarked ? own : [...own, ...SETTINGS_FILES, ...WEIGHT_FILES])];
  return { path: folder, folder, main, stale, outputs, names, keepsCard };
}
