// A run's config.json. On disk, settings go by the names of their flags.
import { existsSync, rmSync } from 'node:fs';
import type { ModelDescription } from '../checkpoints/stored-model.js';
import { damaged } from '../formats/tensor-file.js';
import { StoppedError } from '../support/errors.js';
import { isObject } from '../support/json.js';
import { layout } from '../support/layout.js';
import { readStored, writeStored } from '../support/stored-json.js';
import { FINETUNE_SETTINGS } from './finetune.js';
import { type Given, isGiven } from './given.js';
import { PRETRAIN_SETTINGS } from './pretrain.js';
import { keyOf, nameOf, type Table } from './table.js';

/** Each version has settings that a reader of the one before would train without. */
const FORMAT = { name: 'settings', version: 3 };

/** What the user gave, as against what followed from it. Later calls start from this. */
export interface Remembered {
  flags: Given;
  file: Given;
}

export type StartingModel = ModelDescription & { fingerprint: string; license?: string };

export interface RunSettings {
  settings: Record<string, unknown>;
  /** Only in the first iteration, and in fine-tuning. */
  given?: Remembered;
  /** The model that the run started from, if any. */
  source?: StartingModel;
  /** A warm-up that was planned by a rule that no longer applies. It holds for as long as the length does. */
  schedule?: { maxUpdates: number; warmupUpdates: number };
}

export function readRunSettings(run: string): RunSettings | undefined {
  const stored = readSettings(layout.settings(run));
  return stored && upgraded(stored);
}

/** What any release stored, as this one would have stored it. No other code knows of older settings. */
function upgraded({ settings, ...rest }: RunSettings): RunSettings {
  const table: Table = 'train' in settings ? FINETUNE_SETTINGS : PRETRAIN_SETTINGS;
  const lacking = Object.entries(table)
    .filter(([name, { change }]) => change !== 'call' && !(name in settings))
    .map(([name, setting]) => [name, 'before' in setting ? setting.before : setting.default]);
  // Release 0.1 gave the recipe's whole warm-up to shorter runs too.
  const { maxUpdates, warmupUpdates, headOnlyUpdates = 0 } = settings as Record<string, number>;
  const hadWholeWarmup =
    table === PRETRAIN_SETTINGS && warmupUpdates - headOnlyUpdates === 32_000 && maxUpdates < 250_000;
  return {
    ...rest,
    settings: { ...settings, ...Object.fromEntries(lacking.filter(([, value]) => value !== undefined)) },
    schedule: hadWholeWarmup ? { maxUpdates, warmupUpdates } : undefined,
  };
}

/** What the last call gave, even if it was stopped before it had settings to store. */
export function readRemembered(run: string): Remembered | undefined {
  return (readSettings(layout.pendingSettings(run)) ?? readRunSettings(run))?.given;
}

/** Keeps what a call gave from its start until `writeRunSettings`, unless it fails. For the holder of the lock. */
export async function whileRemembering<T>(run: string, given: Remembered, work: () => Promise<T>): Promise<T> {
  const path = layout.pendingSettings(run);
  const write = (content: RunSettings): void => writeStored(path, FORMAT, renamed(content, keyOf));
  const earlier = readSettings(path);
  write({ settings: {}, given });
  try {
    return await work();
  } catch (error) {
    if (error instanceof StoppedError) throw error;
    // Beside stored settings it may be the earlier call's flags that were refused.
    if (earlier && existsSync(path) && !existsSync(layout.settings(run))) write(earlier);
    else rmSync(path, { force: true });
    throw error;
  }
}

function readSettings(path: string): RunSettings | undefined {
  if (!existsSync(path)) return undefined;
  const stored = readStored<RunSettings>(path, FORMAT);
  const layers = stored.given ? [stored.given.flags, stored.given.file] : [];
  if (!isObject(stored.settings) || !layers.every(isGiven)) throw damaged(path, 'its settings are missing');
  return renamed(stored, nameOf);
}

export function writeRunSettings(run: string, table: Table, content: RunSettings): void {
  const lasting = Object.entries(content.settings).filter(([name]) => table[name].change !== 'call');
  writeStored(layout.settings(run), FORMAT, renamed({ ...content, settings: Object.fromEntries(lasting) }, keyOf));
  rmSync(layout.pendingSettings(run), { force: true });
}

function renamed({ settings, given, source }: RunSettings, rename: (name: string) => string): RunSettings {
  const keys = (values: object): Record<string, unknown> =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [rename(name), value]));
  const layer = ({ all, each }: Given): Given => ({ all: keys(all), each: each.map(keys) });
  return { settings: keys(settings), given: given && { flags: layer(given.flags), file: layer(given.file) }, source };
}
