// What every operation takes and gives.

/**
 * A handle to an engine's floating-point array. It lives until the end of the scope that made it, unless that
 * scope returns it; using it later throws.
 */
export interface Tensor {
  /** The ONNX recorder gives NaN for the batch and time axes, so the encoder never reads those. */
  readonly shape: readonly number[];
}

/** How many steps of each row are not padding. Where nothing is padded, `undefined` stands in for it. */
export interface Lengths {
  afterConvolution(kernel: number, stride: number): Lengths;
}

/** Linear: weight [out, in]. Convolution: weight [out, in, kernel]. Norm: weight [channels]. Bias [out]. */
export interface Affine {
  weight: Tensor;
  bias?: Tensor;
}

export type HostArray = Float32Array | Float64Array | Int32Array | Int16Array | Uint8Array;
