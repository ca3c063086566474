// --export at the end of a training run.

import { existsSync, readdirSync, rmSync, type Stats, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { openModel } from '../../checkpoints/open.js';
import { CHECKPOINT_FILES } from '../../checkpoints/own.js';
import { EXPORT_NAMES, type ExportFormat } from '../../export/options.js';
import type { ExportOptions } from '../../settings/export.js';
import { DamagedFileError, unless } from '../../support/errors.js';
import { layout } from '../../support/layout.js';
import { setAside } from '../../support/outputs.js';
import { readStored, writeStored } from '../../support/stored-json.js';
import { RECORD_FOLDER } from '../../support/written.js';
import type { Launch } from '../process/launch.js';

const FORMAT = { name: 'exports', version: 1 };

interface Origin {
  checkpoint: string;
  select: string;
  fingerprint: string;
  /** Of each file that the export wrote, by its path in export/. Older records have none. */
  bytes?: Record<string, number>;
}

type Origins = Partial<Record<ExportFormat, Origin>>;

/** Into `folder`'s export/, giving the paths. Takes the moving average if there is one, since that was validated. */
export async function exportRun(
  folder: string,
  checkpoint: string,
  formats: readonly ExportFormat[],
  launched: Launch,
): Promise<string[]> {
  if (formats.length === 0) return [];
  const select = existsSync(join(checkpoint, CHECKPOINT_FILES.average)) ? 'ema' : 'latest';
  const model = await openModel(checkpoint, { select }, launched);
  const origin = { checkpoint: relative(folder, checkpoint), select, fingerprint: model.fingerprint };
  model.close();

  const into = layout.exports(folder);
  const record = join(into, 'origins.json');
  // Without its record, every export is made again.
  const origins = (existsSync(record) && unless(DamagedFileError, () => readStored<Origins>(record, FORMAT))) || {};
  const outputs = formats.map((format) => join(into, EXPORT_NAMES[format]));
  for (const [i, format] of formats.entries()) {
    const { bytes = {}, ...earlier } = origins[format] ?? {};
    const before = filesIn(into);
    const cut = Object.keys(bytes).find((name) => (before.get(name)?.size ?? -1) < bytes[name]);
    if (cut === undefined && existsSync(outputs[i]) && isDeepStrictEqual(earlier, origin)) continue;
    if (cut !== undefined) {
      launched.report({ type: 'note', message: `${join(into, cut)} is missing or cut short, so it is made again.` });
    }
    for (const [name, size] of Object.entries(bytes)) {
      const found = before.get(name)?.size;
      // It may be damaged, but it may also be someone's edit.
      if (found && found !== size && !name.includes(RECORD_FOLDER)) setAside(join(into, name), launched);
      // Or what is left of a folder would be taken for someone else's model.
      else if (cut !== undefined && format === 'huggingface') rmSync(join(into, name), { force: true });
    }
    const options: ExportOptions = { checkpoint, select, format, output: outputs[i] };
    await launched.onOne('pipeline/export', 'exportModel', options);
    const written = [...filesIn(into)].filter(([name, { mtimeMs }]) => mtimeMs !== before.get(name)?.mtimeMs);
    origins[format] = { ...origin, bytes: Object.fromEntries(written.map(([name, { size }]) => [name, size])) };
    writeStored(record, FORMAT, origins);
  }
  return outputs;
}

function filesIn(folder: string): Map<string, Stats> {
  const names = existsSync(folder) ? readdirSync(folder, { recursive: true, encoding: 'utf8' }) : [];
  const found = names.map((name) => [name, statSync(join(folder, name), { throwIfNoEntry: false })] as const);
  return new Map(found.filter((entry): entry is [string, Stats] => entry[1]?.isFile() === true));
}
