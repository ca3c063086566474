// The WebAssembly back end is quick at one kind of product and at element-wise arithmetic. Its transposed and batched
// products, erf, exp and gathers are scalar code, many times slower, so these kernels work on its heap directly.
import type { BackendWasm } from '@tensorflow/tfjs-backend-wasm';
import { convolvedLength } from '../../support/frames.js';
import { Random } from '../../support/random.js';
import type { Dropout } from '../layers.js';
import type { Kernels, Transposes } from './backend.js';
import { type NDArray, tf } from './library.js';

/** Long inner axes are summed in parts of this length, which stay in the cache and lose fewer digits. */
const PRODUCT_DEPTH = 512;

/** GELU is interpolated in tables over ±6, beyond which it is 0 or x in float32. They are good to 2e-7. */
const TABLE_LIMIT = 6;
const TABLE_STEPS_PER_UNIT = 1024;
const TABLE_END = 2 * TABLE_LIMIT * TABLE_STEPS_PER_UNIT;

/** A matrix within an array: element (i, j) is at start + i · rowStep + j · columnStep, and one step is 1. */
interface Block {
  start: number;
  rows: number;
  columns: number;
  rowStep: number;
  columnStep: number;
}

export class WasmKernels implements Kernels {
  private readonly normalCdf: Float32Array;
  private readonly geluSlope: Float32Array;

  constructor(private readonly backend: BackendWasm) {
    const xs = new Float32Array(TABLE_END + 2).map((_, i) => i / TABLE_STEPS_PER_UNIT - TABLE_LIMIT);
    const erf = tf.tidy(() => tf.erf(xs.map((x) => x * Math.SQRT1_2)).dataSync());
    this.normalCdf = xs.map((_, i) => (1 + erf[i]) / 2);
    this.geluSlope = xs.map((x, i) => this.normalCdf[i] + (x * Math.exp((-x * x) / 2)) / Math.sqrt(2 * Math.PI));
  }

  product(a: NDArray, b: NDArray, { transposeA = false, transposeB = false }: Transposes = {}): NDArray {
    const [left, right] = [matrixOf(a, transposeA), matrixOf(b, transposeB)];
    if (left.columns !== right.rows) throw new RangeError(`Cannot multiply [${a.shape}] by [${b.shape}].`);
    // The right side is always a copy: the back end keeps a packed twin of it for as long as it lives.
    const multiply = (index: number, from: number): NDArray =>
      tf.tidy(() => {
        const depth = Math.min(PRODUCT_DEPTH, left.columns - from);
        const leftStart = index * left.rows * left.columns + from * left.columnStep;
        const rightStart = index * right.rows * right.columns + from * right.rowStep;
        const isWhole = a.rank === 2 && !transposeA && depth === left.columns;
        const leftPart = isWhole ? a : this.copyOf(a, { ...left, start: leftStart, columns: depth });
        const rightPart = this.copyOf(b, { ...right, start: rightStart, rows: depth });
        // If the result does not fit, fail here: matMul would never let go of its operands.
        this.allocate([left.rows, right.columns]).dispose();
        return tf.matMul(leftPart, rightPart);
      });
    if (a.rank === 2 && left.columns <= PRODUCT_DEPTH) return multiply(0, 0);

    const output = this.allocate([...a.shape.slice(0, -2), left.rows, right.columns]);
    const size = left.rows * right.columns;
    for (let index = 0; index * size < output.size; index++) {
      for (let from = 0; from < left.columns; from += PRODUCT_DEPTH) {
        const part = multiply(index, from);
        if (from === 0) this.view(output).set(this.view(part), index * size);
        else addInto(this.view(output), index * size, this.view(part), 0, size);
        part.dispose();
      }
    }
    return output;
  }

  windows(x: NDArray, kernel: number, stride: number): NDArray {
    const [rows, frames, channels] = x.shape;
    const [count, width] = [convolvedLength(frames, kernel, stride), kernel * channels];
    const output = this.allocate([rows, count, width]);
    for (let b = 0; b < rows; b++) {
      const block = {
        start: b * frames * channels,
        rows: count,
        columns: width,
        rowStep: stride * channels,
        columnStep: 1,
      };
      this.copyRows(x, block, output, b * count * width);
    }
    return output;
  }

  overlapAdd(windows: NDArray, kernel: number, stride: number, frames: number): NDArray {
    const [rows, count, width] = windows.shape;
    const channels = width / kernel;
    const output = this.allocate([rows, frames, channels]);
    const [sums, values] = [this.view(output).fill(0), this.view(windows)];
    // Copying is far quicker than adding, so only the taps that reach into the next window are added.
    const step = stride * channels;
    for (let b = 0; b < rows; b++) {
      const [from, to] = [b * count * width, b * frames * channels];
      const own = { start: from, rows: count, columns: Math.min(step, width), rowStep: width, columnStep: 1 };
      this.copyRows(windows, own, output, to, step);
      for (let t = 0; t < count; t++) addInto(sums, to + (t + 1) * step, values, from + t * width + step, width - step);
    }
    return output;
  }

  columnSums(x: NDArray): NDArray {
    const values = this.view(x);
    const width = x.shape[x.rank - 1];
    const sums = new Float64Array(width);
    let start = 0;
    for (; start + 4 * width <= values.length; start += 4 * width) {
      for (let j = 0, i = start; j < width; j++, i++) {
        sums[j] += values[i] + values[i + width] + values[i + 2 * width] + values[i + 3 * width];
      }
    }
    for (let i = start; i < values.length; i++) sums[i % width] += values[i];
    return tf.tensor1d(Float32Array.from(sums));
  }

  gelu(x: NDArray): NDArray {
    const output = this.allocate(x.shape);
    multiplyByTable(this.view(output), this.view(x), this.normalCdf, this.view(x));
    return output;
  }

  geluGradient(x: NDArray, gradient: NDArray): NDArray {
    const output = this.allocate(x.shape);
    multiplyByTable(this.view(output), this.view(gradient), this.geluSlope, this.view(x));
    return output;
  }

  dropout(x: NDArray, { rate, seed }: Dropout): NDArray {
    const output = this.allocate(x.shape);
    const [kept, values, scale] = [this.view(output), this.view(x), 1 / (1 - rate)];
    for (let i = 0; i < values.length; i++) kept[i] = values[i] * scale;
    // The gaps between dropped elements are geometric, so only those elements need a draw.
    const random = new Random(seed, 'dropout');
    const gap = (): number => Math.floor(Math.log((random.uint32() + 0.5) / 2 ** 32) / Math.log1p(-rate));
    if (rate > 0) for (let i = gap(); i < kept.length; i += 1 + gap()) kept[i] = 0;
    return output;
  }

  /** Its values are whatever the heap held. */
  private allocate(shape: number[]): NDArray {
    return tf.engine().makeTensorFromTensorInfo(this.backend.makeOutput(shape, 'float32'));
  }

  /** Valid until the next allocation, which may move the heap. */
  private view(x: NDArray): Float32Array {
    return this.backend.typedArrayFromHeap(x) as Float32Array;
  }

  private copyOf(x: NDArray, block: Block): NDArray {
    const output = this.allocate([block.rows, block.columns]);
    if (block.columnStep === 1) this.copyRows(x, block, output, 0);
    else copyTransposed(this.view(output), this.view(x), block);
    return output;
  }

  private copyRows(x: NDArray, block: Block, output: NDArray, at: number, outputStep = block.columns): void {
    const { start, rows, columns, rowStep } = block;
    const heap = new Float32Array(this.view(x).buffer);
    const [first, to] = [this.view(x).byteOffset / 4 + start, this.view(output).byteOffset / 4 + at];
    const [runs, length] = rowStep === columns && outputStep === columns ? [1, rows * columns] : [rows, columns];
    for (let i = 0, from = first; i < runs; i++, from += rowStep)
      heap.copyWithin(to + i * outputStep, from, from + length);
  }
}

/** The first matrix of [..., rows, columns]. */
function matrixOf(x: NDArray, transposed: boolean): Block {
  const [rows, columns] = x.shape.slice(-2);
  return transposed
    ? { start: 0, rows: columns, columns: rows, rowStep: 1, columnStep: columns }
    : { start: 0, rows, columns, rowStep: columns, columnStep: 1 };
}

/** Four lines of the source at a time, so that each line of the cache is fetched for more than one element. */
function copyTransposed(output: Float32Array, values: Float32Array, { start, rows, columns, columnStep }: Block): void {
  let j = 0;
  for (; j + 4 <= columns; j += 4) {
    for (let i = 0, from = start + j * columnStep, to = j; i < rows; i++, from++, to += columns) {
      output[to] = values[from];
      output[to + 1] = values[from + columnStep];
      output[to + 2] = values[from + 2 * columnStep];
      output[to + 3] = values[from + 3 * columnStep];
    }
  }
  for (; j < columns; j++) {
    for (let i = 0; i < rows; i++) output[i * columns + j] = values[start + j * columnStep + i];
  }
}

function addInto(sums: Float32Array, at: number, values: Float32Array, from: number, count: number): void {
  for (let i = 0; i < count; i++) sums[at + i] += values[from + i];
}

/** output = factors · table(xs) */
function multiplyByTable(output: Float32Array, factors: Float32Array, table: Float32Array, xs: Float32Array): void {
  for (let i = 0; i < output.length; i++) {
    let place = (xs[i] + TABLE_LIMIT) * TABLE_STEPS_PER_UNIT;
    if (place < 0) place = 0;
    else if (place > TABLE_END) place = TABLE_END;
    const below = place | 0;
    const value = table[below];
    output[i] = factors[i] * (value + (place - below) * (table[below + 1] - value));
  }
}
