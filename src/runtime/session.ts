// An exported file in ONNX Runtime, of Node or of the web.
import type * as onnxruntime from 'onnxruntime-node';
import { messageOf, PretrainError } from '../support/errors.js';
import { PORTS } from './model-info.js';

export interface Session {
  readonly takesMask: boolean;
  /** Waveforms [B, N] with the unpadded length of each → the outputs asked for, in order, each [B, T, …]. */
  run(waveforms: Float32Array, lengths: readonly number[], outputs: readonly string[]): Promise<Output[]>;
  close(): Promise<void>;
}

export type Output = Float32Array | Int32Array;

export interface SessionRequest {
  /** A path, or the file's bytes. */
  model: string | Uint8Array;
  /** For messages. */
  name: string;
  /** Those of ONNX Runtime's `InferenceSession.create`. */
  options: object;
}

export async function createSession(
  { InferenceSession, Tensor }: Pick<typeof onnxruntime, 'InferenceSession' | 'Tensor'>,
  { model, name, options }: SessionRequest,
): Promise<Session> {
  // Its overloads take either, but no union.
  const session = await InferenceSession.create(model as string, options).catch((error: unknown) => {
    throw new PretrainError(`ONNX Runtime cannot load ${name}: ${messageOf(error)}`);
  });
  const takesMask = session.inputNames.includes(PORTS.mask);
  return {
    takesMask,
    async run(waveforms, lengths, outputs): Promise<Output[]> {
      const shape = [lengths.length, waveforms.length / lengths.length];
      const feeds = {
        [PORTS.waveforms]: new Tensor('float32', waveforms, shape),
        ...(takesMask && { [PORTS.mask]: new Tensor('int64', maskOf(lengths, shape[1]), shape) }),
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
