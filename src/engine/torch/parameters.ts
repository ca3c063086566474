// Parameters as views into one flat array for each slot. Whole-model work is then one kernel, neighbours can be
// used as one matrix, and ranks send gradients without copying them.

import { elementCount } from '../../support/shapes.js';
import type { Operand, Variable } from '../arithmetic.js';
import type { AdamStep, NewtonSchulz, ParameterShape, Parameters, Slot } from '../parameters.js';
import { type Aten, DType, type TorchTensor } from './aten.js';
import type { AdamRun, GraphParts } from './kernels/set.js';
import { asFloat } from './ops/arithmetic.js';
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
  /** The flat arrays and the variables, of which all else that is held is a view. */
  private readonly owners = new Set<TorchTensor>();
  private computeIsStale = true;
  /** Those whose gradients a step has zeroed, if nothing has had access to the gradients since. */
  private zeroed: Set<Placement> | undefined;

  constructor(
    private readonly graph: GraphParts,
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
    if (store === 'compute') this.refreshCompute();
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

  variable(shape: readonly number[]): Variable {
    const { aten } = this;
    const value = this.hold(`variable ${this.held.size}`, () => aten.create('zeros', shape, DType.fp64));
    this.owners.add(value);
    return {
      value,
      assign: (x) =>
        aten.scopes.run(
          () => void aten.op(typeof x === 'number' ? 'fill_.Scalar' : 'copy_', value, x as TorchTensor | number),
        ),
      write: (values) =>
        aten.scopes.run(() => void aten.op('copy_', value, aten.upload(Float64Array.from(values), shape))),
      read: () => [...aten.read(value, Float64Array)],
    };
  }

  /** All that training changes on the device. */
  arrays(): TorchTensor[] {
    return [...this.owners];
  }

  /** Does what has been put off, and forgets what was known of the gradients. */
  settle(): void {
    if (this.held.has('compute')) this.refreshCompute();
    this.zeroed = undefined;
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
    const runs: (AdamRun & { step: Operand })[] = [];
    for (const { name, start, end } of stepped) {
      const [step, last] = [settings.steps.get(name) as Operand, runs.at(-1)];
      if (last?.end === start && last.step === step) last.end = end;
      else runs.push({ start, end, step });
    }
    if (runs.length === 0) return;

    const { zeroed = [] } = this;
    const [weights, gradients, means, squares] = ['weight', 'gradient', ...settings.moments].map((slot) =>
      this.flat(slot),
    );
    const arrays = { weights, gradients, means, squares, copy: this.held.get('compute') };
    const { aten } = this;
    const { learningRate, gradientScale, skipped = 0 } = settings;
    const hasZeroed = aten.scopes.run(() => {
      const given = [learningRate, gradientScale, skipped, ...runs.map(({ step }) => step)];
      const floats = new Map([...new Set(given)].map((operand) => [operand, asFloat(aten, operand)]));
      const scalars = aten.op(
        'stack',
        given.map((operand) => floats.get(operand)),
      );
      return this.graph.kernels.adam(arrays, runs, { ...settings, scalars });
    });
    if (hasZeroed) this.zeroed = new Set([...zeroed, ...stepped]);
    else this.computeIsStale = true;
  }

  blend(slot: Slot, toward: Slot, share: Operand): void {
    const { aten } = this;
    this.change(() => {
      if (share === 1) aten.op('copy_', this.flat(slot), this.flat(toward));
      else aten.op('lerp_.Tensor', this.flat(slot), this.flat(toward), asFloat(aten, share));
    }, slot);
  }

  clearNonFiniteGradients(): void {
    this.change(() => this.aten.op('nan_to_num_', this.flat('gradient'), 0, 0, 0), 'gradient');
  }

  scale(names: readonly string[], slot: Slot, factor: Operand): void {
    this.change(() => this.aten.ops('_foreach_mul_.Tensor', this.views(names, slot), asFloat(this.aten, factor)), slot);
  }

  add(names: readonly string[], slot: Slot, added: Slot, alpha = 1): void {
    this.change(
      () => this.aten.ops('_foreach_add_.List', this.views(names, slot), this.views(names, added), { alpha }),
      slot,
    );
  }

  orthogonalize(names: readonly string[], slot: Slot, method: NewtonSchulz, factor: Operand): void {
    this.change(() => orthogonalize(this.graph, this.views(names, slot), method, asFloat(this.aten, factor)), slot);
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
    this.owners.clear();
    this.viewsByStart.clear();
  }

  private placement(name: string): Placement {
    const found = this.byName.get(name);
    if (!found) throw new Error(`There is no parameter named ${name}.`);
    return found;
  }

  private refreshCompute(): void {
    if (!this.computeIsStale) return;
    this.aten.scopes.run(() => void this.aten.op('copy_', this.flat('compute'), this.flat('weight')));
    this.computeIsStale = false;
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
    const array = this.hold(store, () => this.aten.create('zeros', [this.length], dtype));
    this.owners.add(array);
    return array;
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
