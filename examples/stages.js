// The stages as functions, with progress, a way to stop, and a validation metric of one's own.
//
//   node examples/stages.js [EXP_DIR]
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { exportModel, pretrain, StoppedError } from 'hubert-pretrain';
import { loadModel } from 'hubert-pretrain/runtime';

const expDir = process.argv[2] ?? 'exp/stages';
const stop = new AbortController();
process.on('SIGINT', () => stop.abort());

try {
  const { iterations } = await pretrain(
    { dataset: 'demo', expDir, frontEnd: 'mel', secondsPerBatch: 8, maxUpdates: 20, validInterval: 10, export: [] },
    {
      signal: stop.signal,
      onProgress: (event) => event.type === 'note' && console.log(event.message),
      // Whatever this gives is logged in metrics.jsonl and TensorBoard. `extract` could read the checkpoint.
      onValidation: ({ metrics }) => ({ perplexity: Math.exp(metrics.masked_loss) }),
    },
  );
  console.log('Perplexity:', iterations[0].validation.perplexity);

  const { path } = await exportModel({ checkpoint: expDir, format: 'onnx', output: join(expDir, 'hubert.onnx') });
  const model = await loadModel(path);
  const second = Float32Array.from({ length: 44_100 }, (_, t) => 0.1 * Math.sin(t / 20));
  const { frames, width } = await model.features(second, 44_100);
  console.log(`${path} (${statSync(path).size} bytes) gives ${frames} frames of ${width} for a second of audio.`);
} catch (error) {
  if (!(error instanceof StoppedError)) throw error;
  console.log(error.message);
}
