// --export at the end of a training run.
import { existsSync } from 'node:fs';
import { join, relative } from 'node:path';
import { openModel } from '../../checkpoints/open.js';
import { CHECKPOINT_FILES } from '../../checkpoints/own.js';
import { EXPORT_NAMES, type ExportFormat, type ExportOptions } from '../../export/options.js';
import { layout } from '../../support/layout.js';
import { readStored, writeStored } from '../../support/stored-json.js';
import type { Launch } from '../process/launch.js';

const FORMAT = { name: 'exports', version: 1 };

type Origins = Partial<Record<ExportFormat, { checkpoint: string; select: string; fingerprint: string }>>;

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

  const record = join(layout.exports(folder), 'origins.json');
  const origins = existsSync(record) ? readStored<Origins>(record, FORMAT) : {};
  const outputs = formats.map((format) => join(layout.exports(folder), EXPORT_NAMES[format]));
  for (const [i, format] of formats.entries()) {
    if (existsSync(outputs[i]) && JSON.stringify(origins[format]) === JSON.stringify(origin)) continue;
    const options: ExportOptions = { checkpoint, select, format, output: outputs[i] };
    await launched.onOne('pipeline/export', 'exportModel', options);
    origins[format] = origin;
    writeStored(record, FORMAT, origins);
  }
  return outputs;
}
