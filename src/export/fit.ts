import type { EncoderConfig } from '../model/config.js';
import { frontEndOf } from '../model/front-ends/index.js';
import { UsageError } from '../support/errors.js';
import type { ExportFormat } from './options.js';

/** Refuses a format that cannot hold this encoder. Training asks before it starts. */
export function refuseUnfitFormats(formats: readonly ExportFormat[], encoder: EncoderConfig): void {
  const unfit = frontEndOf(encoder).isStandard ? undefined : formats.find((format) => format !== 'onnx');
  if (!unfit) return;
  throw new UsageError(
    `The ${unfit} format cannot hold a model with --front-end ${encoder.frontEnd}. Export it as onnx, or train with --front-end conv.`,
  );
}
