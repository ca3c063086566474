// onnxruntime-node is optional, so it is loaded when first needed, and our declarations never name its types.
import type { InferenceSession } from 'onnxruntime-node';
import { messageOf, PretrainError } from '../support/errors.js';
import { PORTS } from './model-info.js';

export class MissingRuntimeError extends PretrainError {}

export interface Session {
  readonly takesMask: boolean;
  /** Waveforms [B, N] with the unpadded length of each → the outputs asked for, in order, each [B, T, …]. */
  run(waveforms: Float32Array, lengths: readonly number[], outputs: readonly string[]): Promise<Output[]>;
  close(): Promise<void>;
}

export type Output = Float32Array | Int32Array;

/** `options` are those of ONNX Runtime's `InferenceSession.create`. */
export async function openSession(path: string, options: object = {}): Promise<Session> {
  const runtime = await import('onnxruntime-node').catch((error: unknown) => {
    const reason = messageOf(error).split('\n')[0];
    const remedy = 'Install it with `ONNXRUNTIME_NODE_INSTALL=skip npm install onnxruntime-node`.';
    throw new MissingRuntimeError(`onnxruntime-node cannot be loaded (${reason}). ${remedy}`);
  });
  const session = await runtime.InferenceSession.create(path, options as InferenceSession.SessionOptions).catch(
    (error: unknown) => {
      throw new PretrainError(`ONNX Runtime cannot load ${path}: ${messageOf(error)}`);
    },
  );
  const takesMask = session.inputNames.includes(PORTS.mask);
  return {
    takesMask,
    async run(waveforms, lengths, outputs): Promise<Output[]> {
      const shape = [lengths.length, waveforms.length / lengths.length];
      const feeds = {
        [PORTS.waveforms]: new runtime.Tensor('float32', waveforms, shape),
        ...(takesMask && { [PORTS.mask]: new runtime.Tensor('int64', maskOf(lengths, shape[1]), shape) }),
      };
      const results = await session.run(feeds, outputs);
      return outputs.map((name) => {
        const { data } = results[name];
        return results[name].type === 'int64' ? Int32Array.from(data as BigInt64Array, Number) : (data as Float32Array);
      });
    },
    close: () => session.release(),
  };
}

function maskOf(lengths: readonly number[], padded: number): BigInt64Array {
  const mask = new BigInt64Array(lengths.length * padded);
  for (const [row, length] of lengths.entries()) mask.fill(1n, row * padded, row * padded + length);
  return mask;
}
