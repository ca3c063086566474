// A training loop of one's own. `exec` gives the script the environment in which libtorch loads:
//
//   npx hubert-pretrain exec node examples/own-loop.js [EXP_DIR]
import { join } from 'node:path';
import {
  AdamW,
  BucketizeBatchSampler,
  DistributedBatchSampler,
  HubertDataset,
  HubertPretrainModule,
  hubertLoss,
  LinearDecayLRScheduler,
  makeLabels,
  makeManifests,
  openEngine,
} from 'hubert-pretrain';

const expDir = process.argv[2] ?? 'exp/own-loop';
await makeManifests({ dataset: 'demo', expDir });
await makeLabels({ expDir, numClasses: 50 });

const dataset = new HubertDataset({ expDir });
const buckets = new BucketizeBatchSampler(dataset.lengths, { numBuckets: 10, maxTokenCount: 16 * 16_000 });
const sampler = new DistributedBatchSampler(buckets, { numReplicas: 1, rank: 0 });

const engine = await openEngine();
const model = HubertPretrainModule.create(engine, { modelName: 'tiny', numClasses: dataset.numClasses });
const optimizer = new AdamW(engine, model);
const scheduler = new LinearDecayLRScheduler({ learningRate: 1e-3, warmupUpdates: 5, maxUpdates: 60 });

for (let epoch = 0, update = 1; epoch < 2; epoch++) {
  sampler.setEpoch(epoch);
  let [total, frames] = [0, 0];
  for (const indices of sampler) {
    const batch = await dataset.batch(indices, { seed: update, maxSamples: 16_000 });
    // A scope frees every tensor made in it, so only numbers come out.
    const { loss, maskedFrames } = engine.scope(() => {
      const { masked, output } = engine.differentiate(() => {
        const output = model.forward(batch, { seed: update });
        return { ...hubertLoss(engine, output), output };
      });
      return { loss: engine.read(masked)[0], maskedFrames: output.masked.labels.length };
    });
    optimizer.step({ learningRate: scheduler.at(update++), maskedFrames });
    total += loss;
    frames += maskedFrames;
  }
  console.log(`Epoch ${epoch}: masked loss ${(total / frames).toFixed(3)}`);
}

await model.save(join(expDir, 'model'));
model.dispose();
dataset.close();
