// A run's config.json. On disk, settings go by the names of their flags.
import { existsSync } from 'node:fs';
import type { ModelDescription } from '../checkpoints/stored-model.js';
import { damaged } from '../formats/tensor-file.js';
import { isObject } from '../support/json.js';
import { layout } from '../support/layout.js';
import { readStored, writeStored } from '../support/stored-json.js';
import type { Given } from './given.js';
import { keyOf, nameOf, type Table } from './table.js';

/** Version 2 has settings that a reader of version 1 would train without. */
const FORMAT = { name: 'settings', version: 2 };

/** What the user gave, as against what followed from it. Later calls start from this. */
export interface Remembered {
  flags: Given;
  file: Given;
}

export type StartingModel = ModelDescription & { fingerprint: string };

export interface RunSettings {
  settings: Record<string, unknown>;
  /** Only in the first iteration, and in fine-tuning. */
  given?: Remembered;
  /** The model that the run started from, if any. */
  source?: StartingModel;
}

export function readRunSettings(run: string): RunSettings | undefined {
  const path = layout.settings(run);
  if (!existsSync(path)) return undefined;
  const stored = readStored<RunSettings>(path, FORMAT);
  const layers = stored.given ? [stored.given.flags, stored.given.file] : [];
  const isWhole = (given?: Given): boolean => Array.isArray(given?.each) && [given.all, ...given.each].every(isObject);
  if (!isObject(stored.settings) || !layers.every(isWhole)) throw damaged(path, 'its settings are missing');
  return renamed(stored, nameOf);
}

export function writeRunSettings(run: string, table: Table, content: RunSettings): void {
  const lasting = Object.entries(content.settings).filter(([name]) => table[name].change !== 'call');
  writeStored(layout.settings(run), FORMAT, renamed({ ...content, settings: Object.fromEntries(lasting) }, keyOf));
}

function renamed({ settings, given, source }: RunSettings, rename: (name: string) => string): RunSettings {
  const keys = (values: object): Record<string, unknown> =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [rename(name), value]));
  const layer = ({ all, each }: Given): Given => ({ all: keys(all), each: each.map(keys) });
  return { settings: keys(settings), given: given && { flags: layer(given.flags), file: layer(given.file) }, source };
}
