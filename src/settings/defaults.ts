// How a model is trained unless a flag or a --recipe says otherwise.
import type { ModelName, Regularization } from '../model/config.js';

/** torchaudio's recipe. Large and xlarge train with no noise. */
const PAPER = {
  ...{ learningRate: 5e-4, secondsPerBatch: 87.5, windowSeconds: 15.625 },
  ...{ dropout: 0, layerDrop: 0, featureGradMult: 1 },
  finetuning: { learningRate: 5e-5, secondsPerBatch: 200 },
};

const BASE = { ...PAPER, dropout: 0.1, layerDrop: 0.05, featureGradMult: 0.1 };

/** Ours, for trying the machinery on a CPU. */
const TRIAL = {
  ...{ ...PAPER, learningRate: 1e-3, secondsPerBatch: 16, windowSeconds: 4 },
  finetuning: { learningRate: 1e-3, secondsPerBatch: 16 },
};

const BY_MODEL: Partial<Record<ModelName, typeof PAPER>> = { tiny: TRIAL, large: PAPER, xlarge: PAPER };

/** A model that no recipe names is trained as base is. */
export function defaultRecipe(model?: ModelName): typeof PAPER {
  return (model && BY_MODEL[model]) ?? BASE;
}

export function regularizationOf({
  dropout,
  layerDrop,
  featureGradMult,
}: Pick<typeof PAPER, 'dropout' | 'layerDrop' | 'featureGradMult'>): Regularization {
  const dropouts = { projectionDropout: dropout, attentionDropout: dropout, hiddenDropout: dropout, innerDropout: 0 };
  return { ...dropouts, layerDrop, featureGradMult };
}
