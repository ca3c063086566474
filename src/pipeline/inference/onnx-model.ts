// An exported ONNX file as the model of a command, so that what ships can be measured.
import type { OpenOptions } from '../../checkpoints/open.js';
import type { EngineOptions } from '../../engine/choose.js';
import { type ModelInfo, PORTS } from '../../runtime/model-info.js';
import { openSession, readModelInfo } from '../../runtime/onnxruntime.js';
import type { Output } from '../../runtime/session.js';
import { UsageError } from '../../support/errors.js';

export interface ModelOptions extends OpenOptions, Pick<EngineOptions, 'threads'> {
  checkpoint: string;
}

export function isOnnxFile(checkpoint: string | undefined): boolean {
  return /\.onnx$/i.test(checkpoint ?? '');
}

/** ONNX Runtime computes such a file, so its process is given the engine that needs no setting up. */
export function engineOptionsFor<Options extends EngineOptions & { checkpoint?: string }>(options: Options): Options {
  if (!isOnnxFile(options.checkpoint)) return options;
  if (options.device === 'cuda')
    throw new UsageError('An ONNX file runs on the CPU here. Leave out --gpus and --device cuda.');
  return { ...options, engine: 'tfjs' };
}

/** What the file says of itself. Flags that it contradicts are refused. */
export function onnxInfo({ checkpoint, select, normalize }: ModelOptions): ModelInfo {
  const info = readModelInfo(checkpoint);
  if (select && select !== 'latest') {
    throw new UsageError(`--select ${select} needs an experiment folder, and ${checkpoint} is not one.`);
  }
  if ((normalize ?? info.normalize) !== info.normalize) {
    throw new UsageError(`Normalisation is built into ${checkpoint}. Give --normalize or --no-normalize to export.`);
  }
  return info;
}

export interface OnnxOutput<Values extends Output = Output> {
  source: string;
  /** At most 60 s at 16 kHz. */
  compute(samples: Float32Array): Promise<Values>;
  computeAll(waveforms: readonly Float32Array[]): Promise<Values[]>;
  close(): Promise<void>;
}

export async function openOnnxOutput<Values extends Output>(
  { checkpoint, threads }: ModelOptions,
  output: string,
): Promise<OnnxOutput<Values>> {
  const session = await openSession(checkpoint, threads ? { intraOpNumThreads: threads } : {});
  const compute = async (samples: Float32Array): Promise<Values> =>
    (await session.run(samples, [samples.length], [output]))[0] as Values;
  // One at a time, since the file may take no mask.
  const computeAll = async (waveforms: readonly Float32Array[]): Promise<Values[]> => {
    const rows: Values[] = [];
    for (const waveform of waveforms) rows.push(await compute(waveform));
    return rows;
  };
  return { source: checkpoint, compute, computeAll, close: () => session.close() };
}

export interface OnnxExtractor extends OnnxOutput {
  info: ModelInfo;
  /** Of the features. Absent for units. */
  width?: number;
  /** As in "layer 6". */
  description: string;
  /** Differs between any two extractors whose values may differ. */
  identity: object;
}

/** The features or the units that the file was exported with. */
export async function openOnnxExtractor(
  options: ModelOptions & { layerIndex?: number; units?: boolean; codebook?: string },
): Promise<OnnxExtractor> {
  const { checkpoint, layerIndex, units = false, codebook } = options;
  const info = onnxInfo(options);
  if (codebook !== undefined || (units && !info.units)) {
    throw new UsageError(`An ONNX file gives only its own units. Export it with --codebook, then pass --units alone.`);
  }
  const layer = units ? info.units?.layer : info.layer;
  const features = layer === undefined ? 'the final features' : `layer ${layer}`;
  const description = units ? `units of ${features}` : features;
  if ((layerIndex ?? layer) !== layer) {
    throw new UsageError(
      `--layer-index is ${layerIndex}, and ${checkpoint} gives only ${description}. Export that layer, or leave it out.`,
    );
  }
  const model = await openOnnxOutput(options, units ? PORTS.units : PORTS.features);
  return { ...model, info, width: units ? undefined : info.width, description, identity: { info, units } };
}
