// Our stored JSON files. Each opens with the name and the version of its format.

import { readFileSync } from 'node:fs';
import { DamagedFileError } from './errors.js';
import { explained, writeAtomically } from './files.js';
import { refuseNewerFormat } from './format-version.js';
import { type JsonObject, parseJson } from './json.js';

export { NewerFormatError, refuseNewerFormat } from './format-version.js';

export interface Format {
  name: string;
  version: number;
}

export function writeStored(path: string, format: Format, content: object): void {
  const stored = { format: `hubert-pretrain/${format.name}`, version: format.version, ...content };
  writeAtomically(path, `${JSON.stringify(stored, null, 2)}\n`);
}

export function readStored<T extends object>(path: string, format: Format): T {
  const text = explained(path, () => readFileSync(path, 'utf8'));
  const stored = parseJson(text.replace(/^\uFEFF/, '')) as JsonObject | undefined;
  if (stored === undefined)
    throw new DamagedFileError(`${path} is damaged: it is not JSON.`, 'Restore it from a copy.');
  const { format: name, version, ...content } = stored ?? {};
  if (name !== `hubert-pretrain/${format.name}` || typeof version !== 'number') {
    throw new DamagedFileError(`${path} is not a ${format.name} file of hubert-pretrain.`, 'Check the path.');
  }
  refuseNewerFormat(path, version, format.version);
  return content as T;
}
