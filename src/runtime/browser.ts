// `hubert-pretrain/runtime` as bundlers give it to a browser, on onnxruntime-web. Its types are those of index.ts.
import { messageOf, PretrainError } from '../support/errors.js';
import { modelOn } from './model.js';
import { modelInfoOf } from './model-info.js';
import { createSession } from './session.js';
import { readSource, type Source } from './source.js';
import type { Model } from './types.js';

export { textOf } from '../decode/index.js';
export { PretrainError, UsageError } from '../support/errors.js';
export { languageModelFrom as loadLanguageModel } from './language-model.js';

const BUNDLING_ADVICE =
  "If no backend starts, serve onnxruntime-web's .wasm file, and let the bundler split code (esbuild: --splitting).";

export async function loadModel(source: Source, sessionOptions: object = {}): Promise<Model> {
  const { bytes, name } = await readSource(source, 'the model');
  const info = modelInfoOf(bytes, name);
  // ONNX Runtime computes in a worker that runs its own script again. Imported so, that script holds none of the page's.
  const runtime = await import('onnxruntime-web/wasm');
  runtime.env.wasm.proxy ??= true;
  const session = await createSession(runtime, { model: bytes, name, options: sessionOptions }).catch(
    (error: unknown) => {
      throw new PretrainError(`${messageOf(error)} ${BUNDLING_ADVICE}`);
    },
  );
  return modelOn(session, info, name);
}
