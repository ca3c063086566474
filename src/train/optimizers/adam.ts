// Adam (Kingma and Ba, 2015) and AdamW (Loshchilov and Hutter, 2019), as PyTorch defines them and names their state.
import type { UpdateRule } from './rule.js';

const MOMENTS = ['exp_avg', 'exp_avg_sq'] as const;

const rule = (decoupled: boolean): UpdateRule => ({
  state: () => MOMENTS,
  step: (parameters, { eps, ...step }) => parameters.adamStep({ ...step, moments: MOMENTS, epsilon: eps, decoupled }),
});

export const adam = rule(false);
export const adamw = rule(true);
