// What every operation of this engine works with: ATen, the kernel set, the tape and the precision.
//
// Precision is by explicit casts, since autocast's rules differ by device. An operation casts what it is given, in
// either direction, to the type it computes in: products and convolutions to `computeType`; norms, logits and
// losses to float32. Sums take the wider type, so the residual stream stays in float32.
import { elementCount } from '../../support/shapes.js';
import { type BackwardRule, Tape } from '../tape.js';
import { type Aten, DType, type TorchTensor } from './aten.js';
import type { KernelSet } from './kernels/set.js';
import { type Placement, placementOf } from './parameters.js';

/** A way to have a tensor in the backward pass: by keeping `saved` until then. */
export interface Recoverable {
  saved: TorchTensor[];
  make(): TorchTensor;
}

export type MakeKernels = (graph: Graph) => KernelSet;

export class Graph {
  readonly tape: Tape<TorchTensor>;
  readonly kernels: KernelSet;
  /** Whether both passes of an update are under way. */
  isDifferentiating = false;
  private readonly repeatable = new WeakMap<TorchTensor, Recoverable>();

  constructor(
    readonly aten: Aten,
    readonly computeType: DType,
    makeKernels: MakeKernels,
  ) {
    this.kernels = makeKernels(this);
    this.tape = new Tape<TorchTensor>({
      scopes: aten.scopes,
      isTrainable: (tensor) => placementOf(tensor)?.trainable ?? false,
      add: (a, b) => this.kernels.add(a, b),
      addToParameterGradient: (parameter, gradient) =>
        void aten.op('add_.Tensor', this.gradientSlot([parameter]), gradient),
    });
  }

  /** Weights stacked along their first axis, in the compute type. Neighbouring parameters need no copy. */
  forCompute(...tensors: TorchTensor[]): TorchTensor {
    const run = runOf(tensors);
    if (run) return run.owner.view('compute', run.start, run.shape);
    return this.aten.cast(tensors.length === 1 ? tensors[0] : this.aten.op('cat', tensors), this.computeType);
  }

  /** The stacked gradients of trainable, neighbouring parameters, to add to in place. Undefined for other tensors. */
  gradientSlot(tensors: TorchTensor[]): TorchTensor | undefined {
    const run = tensors.every((tensor) => placementOf(tensor)?.trainable) ? runOf(tensors) : undefined;
    return run?.owner.view('gradient', run.start, run.shape);
  }

  /** Adds a stacked gradient to its parameters in one operation if it can, and else splits it for the tape. */
  deliver(tensors: TorchTensor[], stacked: TorchTensor): (TorchTensor | undefined)[] {
    const slot = this.gradientSlot(tensors);
    if (!slot) return this.aten.ops('chunk', stacked, tensors.length);
    this.aten.op('add_.Tensor', slot, stacked);
    return tensors.map(() => undefined);
  }

  /**
   * Records `make()`, which must need only `saved`. Later operations then make it again rather than keep it. That
   * suits our pointwise kernels, which are nearly free beside a CPU's products, and on a GPU the largest tensors.
   */
  recordRepeatable(
    make: () => TorchTensor,
    inputs: TorchTensor[],
    saved: TorchTensor[],
    rule: BackwardRule<TorchTensor>,
    output = make(),
  ): TorchTensor {
    this.tape.record(output, inputs, saved, rule);
    if (this.tape.wants(...inputs)) this.repeatable.set(output, { saved, make });
    return output;
  }

  /** How to have `prepared`, which is `prepare(x)`, in the backward pass. */
  forBackward(x: TorchTensor, prepared: TorchTensor, prepare: (x: TorchTensor) => TorchTensor): Recoverable {
    const again = this.repeatable.get(x);
    return again ? { ...again, make: () => prepare(again.make()) } : { saved: [prepared], make: () => prepared };
  }

  /** An operation whose derivative libtorch's autograd gives, for where a rule of our own would gain nothing. */
  withAutograd(inputs: TorchTensor[], compute: (...inputs: TorchTensor[]) => TorchTensor): TorchTensor {
    const { aten, tape } = this;
    const wanted = inputs.map((input) => tape.wants(input));
    if (!wanted.includes(true)) return compute(...inputs);
    const given = inputs.map((input, i) => (wanted[i] ? aten.op('requires_grad_', aten.op('detach', input)) : input));
    const leaves = given.filter((_, i) => wanted[i]);
    const result = compute(...given);
    return tape.record(aten.op('detach', result), inputs, [result, ...leaves], (gradient) => {
      const found = aten.gradients(result, aten.cast(gradient, result.dtype), leaves);
      return wanted.map((isWanted) => (isWanted ? found.shift() : undefined));
    });
  }

  float(x: TorchTensor): TorchTensor {
    return this.aten.cast(x, DType.fp32);
  }

  indices(values: Int32Array): TorchTensor {
    return this.aten.cast(this.aten.upload(values, [values.length]), DType.int64);
  }

  mask(values: Uint8Array, shape: readonly number[]): TorchTensor {
    return this.aten.op('view.dtype', this.aten.upload(values, shape), DType.bool);
  }
}

function runOf(tensors: TorchTensor[]): Pick<Placement, 'owner' | 'start' | 'shape'> | undefined {
  for (const tensor of tensors) tensor.assertAlive();
  const first = placementOf(tensors[0]);
  if (!first || tensors.length === 1) return first;
  let [next, rows] = [first.start, 0];
  for (const tensor of tensors) {
    const placement = placementOf(tensor);
    if (placement?.owner !== first.owner || placement.start !== next) return undefined;
    next += elementCount(placement.shape);
    rows += placement.shape[0];
  }
  return { owner: first.owner, start: first.start, shape: [rows, ...first.shape.slice(1)] };
}
