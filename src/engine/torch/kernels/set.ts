// The operations that each kind of hardware does in its own way. Nothing outside this folder asks which set it has.
import type { Dropout } from '../../layers.js';
import type { TorchTensor as T } from '../aten.js';
import type { HostLengths } from '../ops/padding.js';

export interface KernelSet {
  /** A product is fastest on rows that are a multiple of this many elements. */
  readonly rowAlignment: number;
  /** Whether a product reads rows that overlap, as a convolution's windows do, without copying them. */
  readonly readsOverlappingRows: boolean;

  /** a [M, K] · b [K, N] + bias [N]. This and the next three are for others to build on, and are not recorded. */
  product(a: T, b: T, bias?: T): T;
  /**
   * Writes or adds a · b to `output`, which may be a view. `a` is [M, K] or [B, M, K], and `b` may be one matrix for
   * all B. If only `output` lacks the batch axis, it takes the sum over it.
   */
  productInto(output: T, a: T, b: T, accumulate: boolean): void;
  /** [B, M, N] → [B, N, M], contiguous. */
  transposed(x: T): T;
  /** [..., N] → [N], in float32. */
  sumRows(x: T): T;

  gelu(x: T): T;
  dropout(x: T, noise: Dropout): T;
  residual(x: T, branch: T, noise: Dropout | undefined): T;
  /** In float32. With `thenGelu` in the compute type, keeping only x: the extractor's tensors are large. */
  layerNorm(x: T, weight: T, bias: T, thenGelu: boolean): T;
  /** Q, K and V side by side, [B, T, 3·D] → [B, T, D] */
  attention(projected: T, heads: number, lengths: HostLengths | undefined, noise: Dropout | undefined): T;
  positionalConv(x: T, magnitude: T, direction: T, bias: T): T;
  /** GELU(windows [B, T, K] · filters [B, C, K]ᵀ), of which only the filters have a gradient. */
  windowGelu(windows: T, filters: T): T;
}
