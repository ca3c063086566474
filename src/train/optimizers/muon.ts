// Muon (Jordan et al., 2024) for the transformer's matrices, and AdamW for the rest. It is PyTorch's, with
// adjust_lr_fn="match_rms_adamw" (Liu et al., 2025), so that one learning rate and one weight decay serve both.
import type { NewtonSchulz, ParameterShape } from '../../engine/parameters.js';
import { LAYERS_PREFIX } from '../../model/encoder.js';
import { adamw } from './adam.js';
import type { UpdateRule } from './rule.js';

const MOMENTUM = 0.95;
const NEWTON_SCHULZ: NewtonSchulz = { coefficients: [3.4445, -4.775, 2.0315], steps: 5, epsilon: 1e-7 };
/** The root mean square of one of AdamW's steps, before the learning rate. */
const ADAM_RMS = 0.2;
/** Adam's slot for the same mean, which these parameters leave free. */
const MEAN = 'exp_avg';

const isMatrix = ({ name, shape }: ParameterShape): boolean => shape.length === 2 && name.startsWith(LAYERS_PREFIX);

export const muon: UpdateRule = {
  state: (parameter) => (isMatrix(parameter) ? [MEAN] : adamw.state(parameter)),

  step(parameters, step): void {
    const { learningRate, weightDecay, gradientScale } = step;
    const matrices = parameters.shapes.filter((parameter) => step.steps.has(parameter.name) && isMatrix(parameter));
    const fresh = (1 - MOMENTUM) * gradientScale;
    for (const shape of new Set(matrices.map((matrix) => `${matrix.shape}`))) {
      const alike = matrices.filter((matrix) => `${matrix.shape}` === shape);
      const names = alike.map(({ name }) => name);
      const rate = learningRate * ADAM_RMS * Math.sqrt(Math.max(...alike[0].shape));
      parameters.combine(names, [MOMENTUM, MEAN], [fresh, 'gradient']);
      parameters.combine(names, [fresh, 'gradient'], [MOMENTUM, MEAN]); // Nesterov's look ahead
      parameters.orthogonalize(names, 'gradient', NEWTON_SCHULZ);
      parameters.combine(names, [1 - learningRate * weightDecay, 'weight'], [-rate, 'gradient']);
    }
    const rest = new Map(step.steps);
    for (const { name } of matrices) rest.delete(name);
    adamw.step(parameters, { ...step, steps: rest });
  },
};
