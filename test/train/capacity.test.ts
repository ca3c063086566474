import { expect, test } from 'vitest';
import { MODEL_SIZES } from '../../src/model/config.js';
import { activationBytes, forwardFlops, peakFlops, secondsThatFit } from '../../src/train/capacity.js';

const [base, large, xlarge] = ['base', 'large', 'xlarge'].map((name) => MODEL_SIZES[name].encoder);

test("FLOPs are within 0.5% of what torch's FlopCounterMode counts in torchaudio's models on 12.5 s", () => {
  for (const [encoder, counted] of [
    [base, 188_091_062_272],
    [large, 487_650_351_104],
  ]) {
    const { extractor, transformer } = forwardFlops(encoder, 12.5);
    expect(Math.abs((12.5 * (extractor + transformer)) / counted - 1)).toBeLessThan(0.005);
  }
});

// The peak resident memory of a step on the CPU with ATen's kernels, in MB for each second: eight times that of
// a model an eighth as wide, with freed memory returned to the system.
test.each([
  ['base', 'bf16', false, 29.2],
  ['base', 'bf16', true, 12.3],
  ['base', 'fp32', false, 52.5],
  ['base', 'fp32', true, 21.5],
  ['large', 'bf16', false, 57.1],
  ['large', 'bf16', true, 27],
  ['large', 'fp32', false, 109.8],
  ['large', 'fp32', true, 28.6],
])('the memory of %s in %s (checkpointing: %s) is bounded from above, within a third', (name, precision, on, peak) => {
  const ratio = activationBytes(MODEL_SIZES[name].encoder, { precision, activationCheckpointing: on }) / (1e6 * peak);
  expect(ratio).toBeGreaterThan(1);
  expect(ratio).toBeLessThan(4 / 3);
});

test("a piece follows the card's memory, and stays within 32-bit indices", () => {
  const fit = (gibibytes, encoder = base, parameters = 95e6, more = {}) =>
    secondsThatFit({ name: '', memoryBytes: gibibytes * 2 ** 30 }, encoder, parameters, { precision: 'bf16', ...more });
  expect(fit(6)).toBeLessThan(87.5);
  expect(fit(16)).toBeGreaterThan(200);
  expect(fit(16) * 29.2e6 + 95e6 * 18).toBeLessThan(16 * 2 ** 30);
  expect(fit(16, large, 317e6)).toBeLessThan(100);
  expect(fit(16, large, 317e6, { activationCheckpointing: true })).toBeGreaterThan(150);
  expect(fit(141) * 3200 * 512).toBeLessThan(2 ** 31);
  expect(fit(141)).toBeGreaterThan(1250);
  expect(fit(16, { ...base, frontEnd: 'mel' })).toBeGreaterThan(1.5 * fit(16));
  expect(fit(16, xlarge, 964e6)).toBe(1);
  expect(fit(0)).toBeUndefined();
});

test("cards are known by nvidia-smi's names, and not by a name that merely starts alike", () => {
  const peaks = {
    'NVIDIA H100 80GB HBM3': 989e12,
    'NVIDIA H100 PCIe': 756e12,
    'NVIDIA GH200 480GB': 989e12,
    'NVIDIA A100-SXM4-40GB': 312e12,
    'NVIDIA A10': 125e12,
    'NVIDIA L40S': 362e12,
    'NVIDIA L4': 121e12,
    'Tesla V100-SXM2-32GB': 125e12,
    'NVIDIA GeForce RTX 4090': 165e12,
    'NVIDIA GeForce RTX 4090 Laptop GPU': undefined,
    'NVIDIA RTX A4000': undefined,
    'NVIDIA RTX A1000': undefined,
    'NVIDIA T400': undefined,
    'NVIDIA A10G': undefined,
  };
  for (const [name, peak] of Object.entries(peaks)) expect(peakFlops({ name }, 'fp16'), name).toBe(peak);
  expect(peakFlops({ name: 'NVIDIA A10' }, 'fp32')).toBeUndefined();
});
