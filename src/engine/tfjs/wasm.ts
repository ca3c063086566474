// The back end on TensorFlow.js's WebAssembly build, which is always installed.
import { createRequire } from 'node:module';
import { cpus } from 'node:os';
import type { BackendWasm } from '@tensorflow/tfjs-backend-wasm';
import { PretrainError } from '../../support/errors.js';
import { OutOfMemoryError } from '../engine.js';
import type { Backend } from './backend.js';
import { type Library, tf, useLibrary } from './library.js';
import { WasmKernels } from './wasm-kernels.js';

/** WebAssembly addresses 4 GiB. The rest is left to the kernels' own buffers, whose allocation nothing checks. */
const CAPACITY_BYTES = 3.75 * 2 ** 30;

interface Allocator {
  _malloc(bytes: number): number;
  _free(address: number): void;
}

export async function loadWasm(): Promise<Backend> {
  const require = createRequire(import.meta.url);
  useLibrary(require('@tensorflow/tfjs-core') as Library);
  require('@tensorflow/tfjs-backend-wasm');
  if (!(await keepingProcessHandlers(() => tf.setBackend('wasm')))) {
    throw new PretrainError(
      "TensorFlow.js's WebAssembly back end did not start. Lift `ulimit -v`, or use --engine torch.",
    );
  }
  const backend = tf.backend() as BackendWasm;
  limitAllocations(backend.wasm as unknown as Allocator);
  const simd = tf.env().getBool('WASM_HAS_SIMD_SUPPORT') ? ' with SIMD' : '';
  return {
    library: `TensorFlow.js ${tf.version_core} (WebAssembly${simd})`,
    device: 'cpu',
    hardware: `${cpus()[0]?.model ?? 'CPU'}, 1 thread`,
    kernels: new WasmKernels(backend),
    capacityBytes: CAPACITY_BYTES,
  };
}

/** Emscripten installs handlers that throw every error of the process again, which changes its exit status. */
async function keepingProcessHandlers<T>(start: () => Promise<T>): Promise<T> {
  const emitter: NodeJS.EventEmitter = process;
  const events = ['uncaughtException', 'unhandledRejection'];
  const before = new Set(events.flatMap((event) => emitter.listeners(event)));
  const result = await start();
  for (const event of events) {
    for (const listener of emitter.listeners(event)) {
      if (!before.has(listener)) emitter.off(event, listener as () => void);
    }
  }
  return result;
}

/** The back end takes a failed allocation for address 0, and writes over its own memory. */
function limitAllocations(wasm: Allocator): void {
  // The exported function replaces itself on its first call.
  wasm._free(wasm._malloc(0));
  const allocate = wasm._malloc;
  wasm._malloc = (bytes) => {
    const address = bytes < CAPACITY_BYTES ? allocate(bytes) >>> 0 : 0;
    if (address !== 0 && address + bytes <= CAPACITY_BYTES) return address;
    wasm._free(address);
    throw new OutOfMemoryError("TensorFlow.js's WebAssembly back end has used up its 4 GB of memory.");
  };
}
