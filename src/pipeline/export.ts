// The export stage: any model that can be opened, as ONNX, as a Hugging Face folder, or for torchaudio.

import fs from 'node:fs';
import { join } from 'node:path';
import type { Family } from '../checkpoints/families/family.js';
import { familyOf } from '../checkpoints/families/index.js';
import { firstLayers } from '../checkpoints/first-layers.js';
import { MODEL_CARD } from '../checkpoints/huggingface.js';
import { splitLanguage } from '../checkpoints/language.js';
import { openModel } from '../checkpoints/open.js';
import { checkLayer, type StoredModel, withoutHead } from '../checkpoints/stored-model.js';
import type { Context } from '../engine/context.js';
import { destinationOf, ONNX_IN_FOLDER } from '../export/destination.js';
import { refuseUnfitFormats, writesOnnx } from '../export/fit.js';
import { writeHuggingFace } from '../export/huggingface.js';
import { modelCard } from '../export/model-card.js';
import { type OnnxOptions, writeOnnxModel } from '../export/onnx.js';
import { type Agreement, checkOnnx } from '../export/onnx-check.js';
import type { ExportResult } from '../export/options.js';
import { staged } from '../export/staging.js';
import { torchaudioBuilder, writeTorchaudio } from '../export/torchaudio.js';
import { externalDataPath } from '../formats/onnx-file.js';
import { openCodebookFor } from '../labels/layer-codebook.js';
import { headOf } from '../model/heads/index.js';
import { MissingRuntimeError } from '../runtime/onnxruntime.js';
import { checkExportOptions, type ExportOptions } from '../settings/export.js';
import { UsageError } from '../support/errors.js';
import { type Monitor, stopIfAsked } from '../support/events.js';
import { followLinks, writeAtomically } from '../support/files.js';
import { formatBytes } from '../support/format.js';
import { filesBehind } from './experiment-files.js';
import { provenanceOf } from './provenance.js';

/** With several ranks, one of them calls this. */
export async function exportModel(options: ExportOptions, context: Context): Promise<ExportResult> {
  checkExportOptions(options);
  const { format = 'onnx', select, normalize, head = true, layers, quantize, layerIndex, mask = true } = options;
  const wanted = { ...options, format, variant: [select, normalize, head, layers, quantize, layerIndex, mask] };
  const destination = destinationOf(wanted, filesBehind(splitLanguage(options.checkpoint).name));
  const opened = await openModel(options.checkpoint, options, context);
  try {
    refuseUnfitFormats([format], opened.encoder);
    const hasOnnx = writesOnnx(format, options, opened.encoder);
    const { model, onnx } = await partToExport(opened, options, context);
    context.report({ type: 'note', message: `Exporting ${model.source}` });

    let agreement: Agreement | undefined;
    const bytes = await staged(destination, async (staging) => {
      if (format === 'torchaudio') return writeTorchaudio(join(staging, destination.main), model);
      const file = join(staging, format === 'onnx' ? destination.main : ONNX_IN_FOLDER);
      if (hasOnnx) agreement = await writeCheckedOnnx(file, model, onnx, context);
      if (format !== 'huggingface') return;
      writeHuggingFace(staging, model, fs.existsSync(externalDataPath(file)));
      if (destination.keepsCard) {
        const message = `${join(destination.folder, MODEL_CARD)} is kept as it is. For a new model card, remove it and export again.`;
        return context.report({ type: 'warning', message });
      }
      const provenance = provenanceOf(opened, model === opened && options.normalize === undefined, context);
      writeAtomically(join(staging, MODEL_CARD), modelCard(model, familyOf(model.encoder) as Family, provenance));
    });

    const builder = format === 'torchaudio' ? torchaudioBuilder(model) : undefined;
    const result = { path: destination.path, format, bytes, difference: agreement?.difference, builder };
    describe(result, model, agreement ? ` ${describeAgreement(agreement, onnx)}` : '', context);
    return result;
  } finally {
    opened.close();
  }
}

async function partToExport(
  whole: StoredModel,
  { format, head, layers, layerIndex, codebook: codebookPath, mask, quantize }: ExportOptions,
  monitor: Monitor,
): Promise<{ model: StoredModel; onnx: OnnxOptions }> {
  checkLayer(whole, layerIndex);
  const model = firstLayers(head === false || layerIndex !== undefined ? withoutHead(whole) : whole, layers);
  if (headOf(model).labels && (model !== whole || format === 'torchaudio')) {
    const reason =
      model === whole ? 'The torchaudio format cannot hold a classifier' : 'A classifier needs all its layers';
    throw new UsageError(`${reason}. For the encoder alone, pass --no-head.`);
  }
  const codebook = codebookPath === undefined ? undefined : await openCodebookFor(whole, codebookPath, layerIndex);
  if (codebook?.assumption) monitor.report({ type: 'note', message: codebook.assumption });
  if (codebook && codebook.layer > model.encoder.layers) {
    throw new UsageError(`${codebookPath} quantises layer ${codebook.layer}, and --layers is ${layers}. Keep more.`);
  }
  if (headOf(model).vocabulary && model.encoder.layers < whole.encoder.layers) {
    const message =
      `The head was trained on layer ${whole.encoder.layers}, and will write nonsense from layer ${layers}. ` +
      `Train a new one with \`hubert-pretrain finetune --layers ${layers}\`, or pass --no-head.`;
    monitor.report({ type: 'warning', message });
  }
  return { model, onnx: { layer: layerIndex, codebook, mask, quantize } };
}

async function writeCheckedOnnx(
  path: string,
  model: StoredModel,
  options: OnnxOptions,
  context: Context,
): Promise<Agreement | undefined> {
  writeOnnxModel(path, model, options);
  await stopIfAsked(context);
  try {
    return await checkOnnx(path, model, options, context.engine);
  } catch (error) {
    if (!(error instanceof MissingRuntimeError)) throw error;
    context.report({ type: 'warning', message: `Skipped the check of the ONNX file: ${error.message}` });
    return undefined;
  }
}

function describe(
  { path, format, bytes, builder }: ExportResult,
  model: StoredModel,
  check: string,
  monitor: Monitor,
): void {
  const note = (message: string): void => monitor.report({ type: 'note', message });
  note(`Wrote ${path} (${formatBytes(bytes)}).${check}`);
  const weights = externalDataPath(followLinks(path));
  if (format === 'onnx' && fs.existsSync(weights)) note(`Its weights are in ${weights}: keep the two files together.`);
  if (builder) {
    note(`Load it into torchaudio.models.${builder}.`);
    if (model.encoder.normalize) note('Bring each waveform to mean 0 and variance 1 first: torchaudio does not.');
  }
}

function describeAgreement({ difference, cosine, sameTokens }: Agreement, { quantize }: OnnxOptions): string {
  if (quantize !== 'int8') return `ONNX Runtime agrees with the engine to ${difference.toExponential(0)}.`;
  const likeness =
    sameTokens === undefined
      ? `its features have a mean cosine similarity of ${cosine.toFixed(3)} to the original's`
      : `it chooses the same token as the original in ${Math.round(100 * sameTokens)}% of the frames`;
  return (
    `On a sentence of synthetic speech, ${likeness}. ` +
    'To measure it on real speech, give the file to `hubert-pretrain evaluate --checkpoint`.'
  );
}
