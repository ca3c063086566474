// Exported files on disk, in onnxruntime-node. It is optional, so it is loaded when first needed.
import { BinaryFile } from '../formats/tensor-file.js';
import { messageOf, PretrainError } from '../support/errors.js';
import { type ModelInfo, modelInfoOf } from './model-info.js';
import { createSession, type Session } from './session.js';

export class MissingRuntimeError extends PretrainError {}

export function importRuntime(): Promise<typeof import('onnxruntime-node')> {
  return import('onnxruntime-node').catch((error: unknown) => {
    const reason = messageOf(error).split('\n')[0];
    const remedy = 'Install it with `ONNXRUNTIME_NODE_INSTALL=skip npm install onnxruntime-node`.';
    throw new MissingRuntimeError(`onnxruntime-node cannot be loaded (${reason}). ${remedy}`);
  });
}

/** The session computes on the calling thread. */
export async function openSession(path: string, options: object = {}): Promise<Session> {
  return createSession(await importRuntime(), { model: path, name: path, options });
}

export function readModelInfo(path: string): ModelInfo {
  const file = new BinaryFile(path);
  try {
    return modelInfoOf(file, path);
  } finally {
    file.close();
  }
}
