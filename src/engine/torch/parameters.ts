// Parameters as views into one flat array for each slot. Whole-model work is then one kernel, neighbours can be
// used as one matrix, and ranks send gradients without copying them.

import { elementCount } from '../../support/shapes.js';
import type { AdamStep, NewtonSchulz, ParameterShape, Parameters, Slot, Term } from '../parameters.js';
import { type Aten, DType, type TorchTensor } from './aten.js';
import type { Graph } from './graph.js';
import type { AdamRun } from './kernels/set.js';
import { orthogonalize } from './ops/orthogonalize.js';

/** In elements. Tensor cores want 16-byte boundaries. */
const ALIGNMENT = 8;
/** Long float32 sums lose digits, so norms are taken over rows of this length first. */
const ROW = 4096;
/** Bounds the temporaries of whole-model arithmetic. */
const CHUNK = 4096 * ROW;

export interface Placement {
  readonly owner: TorchParameters;
  readonly name: string;
  readonly shape: readonly number[];
  readonly start: number;
  /** Where the next parameter starts. */
  readonly end: number;
  trainable: boolean;
}

const placements = new WeakMap<object, Placement>();

/** Where a parameter lies; undefined for any other tensor. */
export function placementOf(tensor: object): Placement | undefined {
  return placements.get(tensor);
}

export class TorchParameters implements Parameters {
  readonly placements: Placement[] = [];
  private readonly byName = new Map<string, Placement>();
  private readonly aten: Aten;
  private readonly length: number;
  private readonly held = new Map<string, TorchTensor>();
  private readonly viewsByStart = new Map<number, { store: Slot; tensor: TorchTensor }[]>();
  private computeIsStale = true;
  /** Those whose gradients a step has zeroed, if nothing has had access to the gradients since. */
  private zeroed: Set<Placement> | undefined;

  constructor(
    private readonly graph: Graph,
    readonly shapes: readonly ParameterShape[],
  ) {
    this.aten = graph.aten;
    let start = 0;
    for (const { name, shape } of shapes) {
      const end = start + roundUp(elementCount(shape), ALIGNMENT);
      this.placements.push({ owner: this, name, shape, start, end, trainable: true });
      start = end;
    }
    this.length = roundUp(start, ROW);
    for (const placement of this.placements) {
      this.byName.set(placement.name, placement);
      placements.set(this.tensor(placement.name), placement);
    }
  }

  tensor(name: string): TorchTensor {
    const { start, shape } = this.placement(name);
    return this.view('weight', start, shape);
  }

  /** A lasting view of any run of a slot. 'compute' is the weights in mixed precision's type, cast after each change. */
  view(store: Slot, start: number, shape: readonly number[]): TorchTensor {
    if (store === 'gradient') this.zeroed = undefined;
    if (store === 'compute' && this.graph.computeType === DType.fp32) return this.view('weight', start, shape);
    if (store === 'compute' && this.computeIsStale) {
      this.aten.scopes.run(() => void this.aten.op('copy_', this.flat('compute'), this.flat('weight')));
      this.computeIsStale = false;
    }
    // Each operation asks for several, so they are found without making a key.
    const views = this.viewsByStart.get(start) ?? [];
    const found = views.find((view) => view.store === store && isSame(view.tensor.shape, shape));
    if (found) return found.tensor;
    const tensor = this.hold(`${store} ${start} ${shape}`, () =>
      this.aten.op('view', this.slice(store, start, start + elementCount(shape)), shape),
    );
    this.viewsByStart.set(start, [...views, { store, tensor }]);
    return tensor;
  }

  read(name: string, slot: Slot = 'weight'): Float32Array {
    const { start, shape } = this.placement(name);
    return this.aten.read(this.view(slot, start, shape), Float32Array);
  }

  write(name: string, values: Float32Array, slot: Slot = 'weight'): void {
    const { start, shape } = this.placement(name);
    this.change(() => this.aten.op('copy_', this.view(slot, start, shape), this.aten.upload(values, shape)));
  }

  setTrainable(isTrainable: (name: string) => boolean): void {
    for (const placement of this.placements) placement.trainable = isTrainable(placement.name);
  }

  zeroGradients(): void {
    const left = this.placements.filter((placement) => !this.zeroed?.has(placement));
    if (left.length === 0) return;
    const [start, end] = [left[0].start, left[left.length - 1].end];
    this.aten.scopes.run(() => void this.aten.op('zero_', this.slice('gradient', start, end)));
  }

  gradientNorm(): TorchTensor {
    const { aten } = this;
    return aten.scopes.run(() => {
      const rows = aten.op('linalg_vector_norm', aten.op('view', this.flat('gradient'), [-1, ROW]), 2, [1]);
      return aten.cast(aten.op('linalg_vector_norm', rows, 2, { dtype: DType.fp64 }), DType.fp32);
    });
  }

  adamStep(settings: AdamStep): void {
    const stepped = this.placements.filter(({ name }) => settings.steps.has(name));
    const runs: AdamRun[] = [];
    for (const { name, start, end } of stepped) {
      const [step, last] = [settings.steps.get(name) as number, runs.at(-1)];
      if (last?.end === start && last.step === step) last.end = end;
      else runs.push({ start, end, step });
    }
    if (runs.length === 0) return;

    const { zeroed = [] } = this;
    const [weights, gradients, means, squares] = ['weight', 'gradient', ...settings.moments].map((slot) =>
      this.flat(slot),
    );
    const arrays = { weights, gradients, means, squares, copy: this.held.get('compute') };
    if (this.aten.scopes.run(() => this.graph.kernels.adam(arrays, runs, settings)))
      this.zeroed = new Set([...zeroed, ...stepped]);
    else this.computeIsStale = true;
  }

  blend(slot: Slot, toward: Slot, keep: number): void {
    this.change(() => {
      if (keep === 0) this.aten.op('copy_', this.flat(slot), this.flat(toward));
      else this.aten.op('lerp_.Scalar', this.flat(slot), this.flat(toward), 1 - keep);
    }, slot);
  }

  combine(names: readonly string[], [keep, slot]: Term, [alpha, added]: Term): void {
    this.change(() => {
      this.aten.ops('_foreach_mul_.Scalar', this.views(names, slot), keep);
      this.aten.ops('_foreach_add_.List', this.views(names, slot), this.views(names, added), { alpha });
    }, slot);
  }

  orthogonalize(names: readonly string[], slot: Slot, method: NewtonSchulz): void {
    this.change(() => orthogonalize(this.graph, this.views(names, slot), method), slot);
  }

  swap(a: Slot, b: Slot): void {
    this.change(() =>
      this.forEachChunk(a, b, (x, y) => {
        const copy = this.aten.op('clone', x);
        this.aten.op('copy_', x, y);
        this.aten.op('copy_', y, copy);
      }),
    );
  }

  meanDistance(a: Slot, b: Slot): TorchTensor {
    const { aten } = this;
    return aten.scopes.run(() => {
      const sums = this.forEachChunk(a, b, (x, y) => aten.op('sum', aten.op('abs_', aten.op('sub.Tensor', x, y))));
      const count = this.shapes.reduce((sum, { shape }) => sum + elementCount(shape), 0);
      return aten.op('div.Scalar', aten.op('sum', aten.op('stack', sums)), count);
    });
  }

  dispose(): void {
    for (const tensor of this.held.values()) tensor.release();
    this.held.clear();
    this.viewsByStart.clear();
  }

  private placement(name: string): Placement {
    const found = this.byName.get(name);
    if (!found) throw new Error(`There is no parameter named ${name}.`);
    return found;
  }

  private views(names: readonly string[], slot: Slot): TorchTensor[] {
    return names.map((name) => this.view(slot, this.placement(name).start, this.placement(name).shape));
  }

  private change(work: () => unknown, slot: Slot = 'weight'): void {
    this.aten.scopes.run(() => void work());
    this.computeIsStale ||= slot === 'weight';
  }

  private forEachChunk<T>(a: Slot, b: Slot, work: (x: TorchTensor, y: TorchTensor) => T): T[] {
    return Array.from({ length: Math.ceil(this.length / CHUNK) }, (_, i) => {
      const [start, end] = [i * CHUNK, Math.min((i + 1) * CHUNK, this.length)];
      return this.aten.scopes.run(() => work(this.slice(a, start, end), this.slice(b, start, end)));
    });
  }

  private slice(store: Slot, start: number, end: number): TorchTensor {
    return this.aten.op('narrow', this.flat(store), 0, start, end - start);
  }

  private flat(store: Slot): TorchTensor {
    if (store === 'gradient') this.zeroed = undefined;
    const dtype = store === 'compute' ? this.graph.computeType : DType.fp32;
    return this.hold(store, () => this.aten.create('zeros', [this.length], dtype));
  }

  private hold(key: string, make: () => TorchTensor): TorchTensor {
    if (!this.held.has(key)) this.aten.scopes.run(() => void this.held.set(key, make().retain()));
    return this.held.get(key) as TorchTensor;
  }
}

function isSame(a: readonly number[], b: readonly number[]): boolean {
  return a.length === b.length && a.every((size, axis) => size === b[axis]);
}

function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}
