// How neighbouring operations come to share a kernel, though the model calls them one by one. A sum is not computed
// until its value is asked for, so a norm can take its terms instead. And a kernel leaves with its result what the
// next operation would otherwise compute. Whatever does not know of this sees an ordinary tensor.
import type { Dropout } from '../../../layers.js';
import { type Aten, type DType, TorchTensor } from '../../aten.js';
import type { Maybe } from './launcher.js';

/** Terms of device.cuh: stream + dropout(branch). With the middle three, the stream goes through a layer norm first. */
export type Terms = [stream: Maybe, statistics: Maybe, gain: Maybe, shift: Maybe, branch: Maybe];

/** The way of a residual sum's branch. */
export interface Branch {
  noise: Dropout | undefined;
  dtype: DType;
}

interface ByProducts {
  /** The same values in the compute type. */
  narrow?: TorchTensor;
  /** [parts, width]: partial sums down the columns, which are a bias's gradient. */
  columnSums?: TorchTensor;
  /** Where this is the gradient of a residual sum: that of its `branch`. */
  branchGradient?: TorchTensor;
}

export class Fused extends TorchTensor {
  /** Of the residual sum that this is, or is the gradient of. */
  branch: Branch | undefined;
  private value: Maybe;
  private recipe: { terms: Terms; compute: () => TorchTensor } | undefined;

  constructor(
    aten: Aten,
    shape: number[],
    dtype: DType,
    readonly byProducts: ByProducts = {},
  ) {
    super(aten, Number.NaN, 'device', { dtype, shape });
    byProducts.narrow?.retain();
    byProducts.columnSums?.retain();
    byProducts.branchGradient?.retain();
  }

  static of(value: TorchTensor, byProducts: ByProducts): Fused {
    return new Fused(value.aten, value.shape, value.dtype, byProducts).settle(value);
  }

  /** Undefined once the value is known. */
  get terms(): Terms | undefined {
    return this.recipe?.terms;
  }

  override get id(): number {
    this.assertAlive();
    const { recipe } = this;
    if (recipe) this.aten.scopes.run(() => void this.settle(recipe.compute()));
    return (this.value as TorchTensor).id;
  }

  defer(terms: Terms, compute: () => TorchTensor): this {
    for (const term of terms) term?.retain();
    this.recipe = { terms, compute };
    return this;
  }

  settle(value: TorchTensor): this {
    this.value = value.retain();
    this.dropTerms();
    return this;
  }

  protected override free(): void {
    this.dropTerms();
    const { narrow, columnSums, branchGradient } = this.byProducts;
    for (const tensor of [this.value, narrow, columnSums, branchGradient]) tensor?.release();
  }

  private dropTerms(): void {
    for (const term of this.terms ?? []) term?.release();
    this.recipe = undefined;
  }
}

export function asFused(x: TorchTensor): Fused | undefined {
  return x instanceof Fused ? x : undefined;
}

/** One or two tensors that add up to a gradient. */
export function addendsOf(gradient: TorchTensor): [Maybe, Maybe] {
  const terms = asFused(gradient)?.terms;
  return terms ? [terms[0], terms[4]] : [gradient, undefined];
}
