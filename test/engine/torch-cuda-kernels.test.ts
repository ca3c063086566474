// The CUDA kernels, built for the host. With HUBERT_PRETRAIN_KERNELS=cuda-host-asan, under the address sanitiser.
import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { openEngine } from '../../src/engine/open.js';
import { TorchEngine } from '../../src/engine/torch/engine.js';
import { chooseKernelSet } from '../../src/engine/torch/kernels/choose.js';
import { CudaKernels } from '../../src/engine/torch/kernels/cuda/kernels.js';
import { loadStandIn } from '../../src/engine/torch/kernels/cuda/load.js';
import { attendPadded, flashAttention } from '../../src/engine/torch/kernels/cuda/packed-attention.js';
import { disagreement } from '../../src/engine/torch/kernels/cuda/twins.js';
import { HostLengths } from '../../src/engine/torch/ops/padding.js';
import { ensureInstallation } from '../../src/engine/torch/setup/installation.js';
import { atenEngine, testEngine } from '../support/engines.js';
import { expectClose, needs, recorder } from '../support/helpers.js';
import { HEAVY_DROPOUT, normals } from './support.js';
import { backwardPass, EXTRACTORS } from './whole-model.js';

const STAND_IN = process.env.HUBERT_PRETRAIN_KERNELS === 'cuda-host-asan' ? 'cuda-host-asan' : 'cuda-host';
beforeEach(async (context) => needs(context, (await standIn()).kernels, 'a compiler that can build the stand-in'));
afterEach(() => vi.unstubAllEnvs());

async function standIn() {
  vi.stubEnv('HUBERT_PRETRAIN_KERNELS', STAND_IN);
  return ensureInstallation({}, recorder());
}

/** Without the check at the start. `change` may tamper with a launch's arguments. */
async function fusedEngine(precision, { activationCheckpointing = false, change = (_name, values) => values } = {}) {
  const { aten, info } = await atenEngine({ precision });
  const { kernels } = await standIn();
  aten.addon.loadLibrary(kernels.library);
  const launch = loadStandIn(aten, kernels.standIn, precision);
  const changed = (name, dimensions, values) => launch(name, dimensions, change(name, values));
  return new TorchEngine(aten, info, activationCheckpointing, (graph) => new CudaKernels(graph, changed));
}

describe('the check at the start', () => {
  test.each(['fp32', 'bf16', 'fp16'])('passes in %s, and leaves no tensor behind', async (precision) => {
    await standIn();
    const monitor = recorder();
    const engine = await openEngine({ engine: 'torch', device: 'cpu', precision }, monitor);
    // It would say so if padded rows failed as packed sequences.
    expect(monitor.messages('detail').filter((text) => /flash/.test(text))).toEqual([]);
    expect(engine.info.hardware).toMatch(/host-built CUDA kernels/);
    expect(engine.memory().tensors).toBe(0);
  });

  test('notices any one kernel whose first input is lost', async () => {
    const names = new Set<string>();
    const note = (name, values) => names.add(name) && values;
    expect(disagreement(await fusedEngine('bf16', { change: note }))).toBeUndefined();
    expect(names.size).toBe(15);
    for (const spoilt of names) {
      const change = (name, values) => {
        if (name !== spoilt) return values;
        if (name === 'Adam') return { ...values, writes: [undefined] };
        const first = values.reads.find(Boolean);
        return { ...values, reads: values.reads.map((x) => (x === first ? x.aten.op('zeros_like', x) : x)) };
      };
      expect(disagreement(await fusedEngine('bf16', { change })), spoilt).toMatch(/is off by/);
    }
  });

  test('gives way to ATen, with a warning, where there is no NVRTC or driver', async () => {
    const [{ aten, info }, installation, monitor] = [await atenEngine(), await standIn(), recorder()];
    const kernels = { ...installation.kernels, standIn: undefined };
    const libtorch = { ...installation.libtorch, cuda: 99 };
    expect(chooseKernelSet(aten, { ...installation, libtorch, kernels }, info, monitor).title).toBe('ATen');
    expect(monitor.messages('warning')).toEqual([expect.stringMatching(/libtorch's own kernels.*NVRTC 99.*CUDA_HOME/)]);
  });
});

describe('beside their twins', () => {
  const small = fc.integer({ min: 1, max: 3 });
  const sizes = fc.record({
    rows: small,
    frames: fc.integer({ min: 3, max: 23 }),
    heads: small,
    headWidth: fc.oneof(fc.integer({ min: 9, max: 47 }), fc.constant(44)),
  });
  test.each(['fp32', 'bf16', 'fp16'])('they agree at odd sizes in %s', async (precision) => {
    const engine = await fusedEngine(precision);
    const agrees = (size) => void expect(disagreement(engine, size)).toBeUndefined();
    fc.assert(fc.property(sizes, agrees), { numRuns: precision === 'fp32' ? 8 : 3 });
  });

  test('they agree on rows of several tiles', async () => {
    expect(disagreement(await fusedEngine('fp32'), { rows: 1, frames: 3, heads: 1, headWidth: 531 })).toBeUndefined();
  });

  test('a norm agrees where each block takes many steps, and beyond the widest that it serves', async () => {
    const engines = [await fusedEngine('fp32'), await atenEngine()];
    for (const shape of [
      [8301, 5],
      [3, 4096],
      [3, 4097],
    ]) {
      const [actual, expected] = engines.map((ops) => {
        const shapes = { x: shape, weight: [shape[1]], bias: [shape[1]] };
        const parameters = ops.parameters(Object.entries(shapes).map(([name, shape]) => ({ name, shape })));
        for (const [name, shape] of Object.entries(shapes)) parameters.write(name, normals(name, shape).values);
        const [x, weight, bias] = Object.keys(shapes).map((name) => parameters.tensor(name));
        const loss = () => ops.sumOfSquares(ops.gelu(ops.layerNorm(ops.residual(x, x, undefined), { weight, bias })));
        ops.scope(() => void ops.differentiate(() => ({ loss: loss() })));
        return Object.keys(shapes).map((name) => parameters.read(name, 'gradient'));
      });
      for (const i of actual.keys()) expectClose(actual[i], expected[i], { tolerance: 2e-5 });
    }
  });

  test.each([true, false])('Adam takes more runs than a launch holds, with decoupled decay %s', async (decoupled) => {
    const shapes = Array.from({ length: 61 }, (_, i) => ({ name: `p${i}`, shape: [1 + 37 * i] }));
    const [actual, expected] = [await fusedEngine('bf16'), await atenEngine()].map((ops) => {
      const parameters = ops.parameters(shapes);
      for (const { name, shape } of shapes) {
        for (const slot of ['weight', 'gradient']) parameters.write(name, normals(name + slot, shape).values, slot);
      }
      const steps = new Map(shapes.filter((_, i) => i % 9 !== 4).map(({ name }, i) => [name, 1 + (i % 5)]));
      const rates = { learningRate: 0.01, betas: [0.9, 0.98], epsilon: 1e-6, weightDecay: 0.1, gradientScale: 0.5 };
      parameters.adamStep({ steps, moments: ['mean', 'square'], decoupled, ...rates });
      parameters.zeroGradients();
      const all = (slot) => shapes.flatMap(({ name }) => [...parameters.read(name, slot)]);
      expect(all('gradient').some(Boolean)).toBe(false);
      return ['weight', 'mean', 'square'].map(all);
    });
    for (const i of actual.keys()) expectClose(actual[i], expected[i], { tolerance: 1e-6 });
  });
});

describe.each([...EXTRACTORS, { frontEnd: 'mel' }])('a whole model with %o', (extractor) => {
  const changes = {
    ...extractor,
    convChannels: 24,
    width: 48,
    feedForward: 72,
    normFirst: !('convNorm' in extractor && extractor.convNorm === 'group'),
  };

  test('drops what the CPU kernels drop, with activation checkpointing too', async (context) => {
    vi.stubEnv('HUBERT_PRETRAIN_KERNELS', '');
    const cpu = await testEngine();
    if (/ATen/.test(cpu.info.hardware)) context.skip('needs Linux and an x86 processor with AVX2');
    // Attention stays with libtorch, and so does its dropout.
    const rates = { ...HEAVY_DROPOUT, attentionDropout: 0 };
    const expected = backwardPass(cpu, changes, rates, 9000);
    for (const [precision, tolerance, activationCheckpointing] of [
      ['fp32', 1e-4, false],
      ['bf16', 0.02, true],
    ]) {
      const engine = await fusedEngine(precision, { activationCheckpointing });
      const live = engine.memory().tensors;
      const actual = backwardPass(engine, changes, rates, 9000);
      expectClose(actual.totals, expected.totals, { tolerance });
      expectClose(actual.gradients, expected.gradients, { tolerance });
      expect(engine.memory().tensors).toBe(live);
    }
  });
});

test("attention's dropout, which is libtorch's, has ATen's gradients", async () => {
  const rates = { attentionDropout: 0.3 };
  const engines = [await fusedEngine('fp32'), await atenEngine()];
  const [actual, expected] = engines.map((ops) => backwardPass(ops, { frontEnd: 'mel' }, rates, 9000));
  expectClose(actual.gradients, expected.gradients);
});

test('padded rows go to flash attention as sequences laid end to end, with no mask', async () => {
  const { aten } = await atenEngine();
  const op = vi.spyOn(aten, 'op');
  aten.scopes.run(() => {
    const x = aten.upload(normals('x', [3, 2, 5, 8]).values, [3, 2, 5, 8]);
    // Only a card has the kernel, so this gets as far as the dispatcher, which has by then checked the arguments.
    expect(() => attendPadded(aten, flashAttention, [x, x, x], new HostLengths([2, 5, 0]))).toThrow(/'CPU' backend/);
    const [, q, , , edges] = op.mock.calls.at(-1);
    expect([q.shape, [...aten.read(edges, Int32Array)]]).toEqual([
      [15, 2, 8],
      [0, 2, 5, 10, 15],
    ]);
  });
});

test('a parameter is announced only once its gradient is whole', async () => {
  const ops = await fusedEngine('bf16');
  const parameters = ops.parameters(['weight', 'bias'].map((name) => ({ name, shape: [8] })));
  parameters.write('weight', normals('weight', [8]).values);
  const norm = { weight: parameters.tensor('weight'), bias: parameters.tensor('bias') };
  const gradients = () => ['weight', 'bias'].map((name) => parameters.read(name, 'gradient'));
  const seen = [];
  const loss = () => ops.sumOfSquares(ops.layerNorm(ops.upload(normals('x', [5, 8]).values, [5, 8]), norm));
  ops.scope(
    () =>
      void ops.differentiate(
        () => ({ loss: loss() }),
        () => seen.push(gradients()),
      ),
  );
  expect(gradients()[0].every(Boolean)).toBe(true);
  expect(seen).toEqual([gradients(), gradients()]);
});

test('the stand-in refuses a launch that a card would', async () => {
  const [{ aten }, { kernels }] = [await fusedEngine('bf16'), await standIn()];
  const launch = loadStandIn(aten, kernels.standIn, 'bf16');
  aten.scopes.run(() => {
    const values = { reads: [aten.upload(new Float32Array(4), [1, 4])], writes: [undefined], integers: [1, 4] };
    launch('Gelu', [1, 1, 1, 32, 8], values);
    expect(() => launch('Gelu', [1, 1, 1, 32, 9], values)).toThrow(/dimensions/);
    expect(() => launch('Gelu', [1, 65_536, 1, 32, 1], values)).toThrow(/dimensions/);
    expect(() => launch('Unknown', [1, 1, 1, 32, 1], values)).toThrow(/no such kernel/);
  });
});
