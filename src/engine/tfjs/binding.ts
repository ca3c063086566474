// The back end on @tensorflow/tfjs-node-gpu, an optional peer dependency.
import { createRequire } from 'node:module';
import { availableParallelism, cpus } from 'node:os';
import util from 'node:util';
import { convolvedLength } from '../../support/frames.js';
import type { Backend, BackendOptions, Kernels } from './backend.js';
import { asRows, type Library, type NDArray, tf, useLibrary } from './library.js';

export const BINDING_PACKAGE = '@tensorflow/tfjs-node-gpu';

/** The part of the package's NodeJSKernelBackend that is used here. */
interface NativeBackend {
  isUsingGpuDevice: boolean;
  binding: { TF_Version: string; TF_ATTR_TYPE: number; TF_FLOAT: number; TF_INT32: number };
  executeSingleOutput(name: string, attributes: object[], inputs: NDArray[]): NDArray;
}

const require = createRequire(import.meta.url);

export function isBindingInstalled(): boolean {
  try {
    return Boolean(require.resolve(BINDING_PACKAGE));
  } catch {
    return false;
  }
}

export function loadBinding({ device, threads = availableParallelism() }: BackendOptions): Backend {
  if (device === 'cpu') process.env.CUDA_VISIBLE_DEVICES = '-1';
  process.env.TF_NUM_INTRAOP_THREADS = String(threads);
  process.env.TF_CPP_MIN_LOG_LEVEL ??= '3';
  // TensorFlow would round float32 products to TF32 on newer cards, and the binding has no switch for it.
  process.env.NVIDIA_TF32_OVERRIDE ??= '0';
  // The package calls two functions that Node 22 warns of, and later versions remove.
  Object.assign(util, { isArray: Array.isArray, isNullOrUndefined: (value: unknown) => value == null });

  useLibrary(require(BINDING_PACKAGE) as Library);
  const native = tf.backend() as unknown as NativeBackend;
  const { version } = require(`${BINDING_PACKAGE}/package.json`);
  return {
    library: `tfjs-node-gpu ${version} (TensorFlow ${native.binding.TF_Version})`,
    device: native.isUsingGpuDevice ? 'cuda' : 'cpu',
    hardware: native.isUsingGpuDevice ? 'GPU 0' : `${cpus()[0]?.model ?? 'CPU'}, ${threads} threads`,
    kernels: bindingKernels(native),
  };
}

function bindingKernels(native: NativeBackend): Kernels {
  const { TF_ATTR_TYPE: type, TF_FLOAT, TF_INT32 } = native.binding;
  const normalCdf = (x: NDArray): NDArray => {
    const erf = tf.tidy(() => tf.erf(tf.mul(x, Math.SQRT1_2)));
    return tf.add(tf.mul(erf, 0.5), 0.5);
  };

  return {
    product: (a, b, { transposeA, transposeB } = {}) => tf.matMul(a, b, transposeA, transposeB),

    windows: (x, kernel, stride) =>
      tf.tidy(() => {
        const [rows, frames, channels] = x.shape;
        const count = convolvedLength(frames, kernel, stride);
        const sources = new Int32Array(count * kernel).map((_, i) => Math.floor(i / kernel) * stride + (i % kernel));
        return tf.reshape(tf.gather(x, sources, 1), [rows, count, kernel * channels]);
      }),

    // Windows do not overlap within `stride` taps, so each such part is laid out by padding alone.
    overlapAdd: (windows, kernel, stride, frames) =>
      tf.tidy(() => {
        const [rows, count, width] = windows.shape;
        const channels = width / kernel;
        const parts = Math.ceil(kernel / stride);
        const laidOut = Array.from({ length: parts }, (_, part) =>
          tf.tidy(() => {
            const taps = Math.min(stride, kernel - part * stride);
            const values = tf.slice(windows, [0, 0, part * stride * channels], [rows, count, taps * channels]);
            return tf.pad(values, [
              [0, 0],
              [part, parts - part],
              [0, (stride - taps) * channels],
            ]);
          }),
        );
        return tf.slice(tf.reshape(tf.addN(laidOut), [rows, -1, channels]), 0, [rows, frames, channels]);
      }),

    columnSums: (x) => tf.sum(asRows(x), 0),

    gelu: (x) => tf.tidy(() => tf.mul(x, normalCdf(x))),

    geluGradient: (x, gradient) =>
      tf.tidy(() => {
        const bell = tf.tidy(() => tf.exp(tf.mul(tf.square(x), -0.5)));
        const bend = tf.tidy(() => tf.mul(tf.mul(x, bell), 1 / Math.sqrt(2 * Math.PI)));
        bell.dispose();
        const cdf = tf.tidy(() => normalCdf(x));
        return tf.mul(gradient, tf.add(cdf, bend));
      }),

    // TensorFlow.js draws random numbers in JavaScript. TensorFlow's own operator draws them on the device.
    dropout: (x, { rate, seed }) =>
      tf.tidy(() => {
        const uniform = native.executeSingleOutput(
          'StatelessRandomUniform',
          Object.entries({ dtype: TF_FLOAT, T: TF_INT32, Tseed: TF_INT32 }).map(([name, value]) => ({
            name,
            type,
            value,
          })),
          [tf.tensor1d(x.shape, 'int32'), tf.tensor1d([seed | 0, 0], 'int32')],
        );
        return tf.mul(x, tf.mul(tf.cast(tf.greaterEqual(uniform, rate), 'float32'), 1 / (1 - rate)));
      }),
  };
}
