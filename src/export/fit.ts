import { hubert } from '../checkpoints/families/hubert.js';
import { familyOf } from '../checkpoints/families/index.js';
import type { EncoderConfig } from '../model/config.js';
import { designOf } from '../model/designs.js';
import { UsageError } from '../support/errors.js';
import type { ExportFormat } from './options.js';

/** Refuses a format that cannot hold this encoder. Training asks before it starts. */
export function refuseUnfitFormats(formats: readonly ExportFormat[], encoder: EncoderConfig): void {
  const family = familyOf(encoder);
  const fitting: ExportFormat[] = ['onnx'];
  if (family) fitting.push('huggingface');
  if (family === hubert) fitting.push('torchaudio');
  const unfit = formats.find((format) => !fitting.includes(format));
  if (!unfit) return;
  const isOwnDesign = !encoder.block && !encoder.positions;
  const what = isOwnDesign
    ? `a model with --front-end ${encoder.frontEnd}`
    : family
      ? `this ${family.className} model`
      : `a model with --block ${designOf(encoder)}`;
  const remedy = otherWay(unfit, encoder, family !== undefined);
  throw new UsageError(`The ${unfit} format cannot hold ${what}. Export it as ${fitting.join(' or ')}${remedy}.`);
}

function otherWay(format: ExportFormat, encoder: EncoderConfig, hasFamily: boolean): string {
  if (hasFamily) return '';
  if (designOf(encoder) === 'wav2vec2-bert') return encoder.normalize ? ', or give --no-normalize' : '';
  return format === 'huggingface' && encoder.frontEnd
    ? ', or train with --block wav2vec2-bert'
    : ', or train with --front-end conv and --block transformer';
}

/** A Hugging Face folder has an ONNX file for transformers.js, if that would give it waveforms. */
export function writesOnnx(
  format: ExportFormat,
  { codebook, mask }: { codebook?: string; mask?: boolean },
  encoder: EncoderConfig,
): boolean {
  if (format !== 'huggingface') return format === 'onnx';
  if (familyOf(encoder)?.takesWaveforms) return true;
  const flag = codebook !== undefined ? '--codebook' : mask === false && '--no-mask';
  if (flag) throw new UsageError(`${flag} is for an ONNX file, and this model's folder has none. Use --format onnx.`);
  return false;
}
