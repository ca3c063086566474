// libtorch's tensors and operators from TypeScript. Operators keep ATen's names and argument order.
import { codeOf, messageOf } from '../../support/errors.js';
import { elementCount } from '../../support/shapes.js';
import { OutOfMemoryError } from '../engine.js';
import { Handle, Scopes } from '../lifetime.js';
import type { Addon } from './addon.js';

/** c10::ScalarType */
export const DType = { uint8: 0, int32: 3, int64: 4, fp16: 5, fp32: 6, fp64: 7, bool: 11, bf16: 15 } as const;
export type DType = (typeof DType)[keyof typeof DType];

/**
 * Kept even when the device is the CPU, so that a host tensor in device arithmetic, which would fail only on a GPU,
 * fails everywhere.
 */
type Place = 'host' | 'device';

export class TorchTensor extends Handle {
  private description: { dtype: DType; shape: number[] } | undefined;

  constructor(
    private readonly aten: Aten,
    private readonly number: number,
    readonly place: Place,
  ) {
    super(aten.scopes);
  }

  get id(): number {
    this.assertAlive();
    return this.number;
  }

  get shape(): number[] {
    return this.described().shape;
  }

  get dtype(): DType {
    return this.described().dtype;
  }

  protected free(): void {
    this.aten.addon.release(this.number);
  }

  private described(): { dtype: DType; shape: number[] } {
    if (!this.description) {
      const [dtype, ...shape] = this.aten.addon.describe(this.id);
      this.description = { dtype: dtype as DType, shape };
    }
    return this.description;
  }
}

type Argument = TorchTensor | number | boolean | string | null | undefined | readonly Argument[];
/** Named arguments come last, as one object. */
type Arguments = readonly (Argument | Record<string, Argument>)[];
type HostArray = Float32Array | Float64Array | Int32Array | Uint8Array;

export class Aten {
  readonly scopes = new Scopes();
  private readonly operators = new Map<string, { index: number; parameters: string[] }>();

  constructor(
    readonly addon: Addon,
    readonly device: string,
  ) {}

  get onCuda(): boolean {
    return this.device !== 'cpu';
  }

  /** The first result of "name", "name.overload" or "library::name". */
  op(name: string, ...values: Arguments): TorchTensor {
    return this.ops(name, ...values)[0];
  }

  /** Every result. One that the operator leaves undefined is undefined here too. */
  ops(name: string, ...values: Arguments): TorchTensor[] {
    const { results, place } = this.invoke(name, values);
    if (!place) throw new Error(`${name} has no tensor to take its device from: use create().`);
    return results.map((id) => this.wrap(id, place) as TorchTensor);
  }

  /** The result of an operator that gives a number. */
  query(name: string, ...values: Arguments): number {
    return Number(this.invoke(name, values).results[0]);
  }

  create(name: 'empty.memory_format' | 'zeros' | 'ones', shape: readonly number[], dtype: DType): TorchTensor {
    return this.placed('device', name, shape, { dtype, device: this.device });
  }

  cast(x: TorchTensor, dtype: DType): TorchTensor {
    return x.dtype === dtype ? x : this.op('_to_copy', x, { dtype });
  }

  /** From pinned memory and without waiting, so the host can run ahead of a GPU. */
  upload(values: HostArray, shape: readonly number[]): TorchTensor {
    return this.scopes.run(() => {
      const host = this.onHost(values, shape, this.onCuda);
      return this.placed('device', 'to.device', host, this.device, host.dtype, /* non_blocking */ true);
    });
  }

  onHost(values: HostArray, shape: readonly number[], pinned = false): TorchTensor {
    const host = this.placed('host', 'empty.memory_format', shape, { dtype: dtypeOf(values), pin_memory: pinned });
    this.addon.copyBytes(host.id, bytesOf(values), true);
    return host;
  }

  /** The only way back to the host. On a GPU it waits for all earlier work. */
  read<T extends HostArray>(x: TorchTensor, type: new (length: number) => T): T {
    const values = new type(elementCount(x.shape));
    this.scopes.run(() => {
      const host = this.placed('host', 'to.device', this.op('contiguous', x), 'cpu', dtypeOf(values));
      this.addon.copyBytes(host.id, bytesOf(values), false);
    });
    return values;
  }

  /** libtorch's own gradients of `output` for `leaves`, the tensors that were marked with requires_grad_. */
  gradients(output: TorchTensor, gradient: TorchTensor, leaves: TorchTensor[]): (TorchTensor | undefined)[] {
    const ids = leaves.map((leaf) => leaf.id);
    return guarded('backward', () => this.addon.gradients(output.id, gradient.id, ids)).map((id) =>
      this.wrap(id, output.place),
    );
  }

  /** Seeds the generator that ATen's dropout and attention draw from. */
  seed(seed: number): void {
    this.addon.seed(this.device, seed);
  }

  private placed(place: Place, name: string, ...values: Arguments): TorchTensor {
    return this.wrap(this.invoke(name, values).results[0], place) as TorchTensor;
  }

  private wrap(id: unknown, place: Place): TorchTensor | undefined {
    return typeof id === 'number' ? new TorchTensor(this, id, place) : undefined;
  }

  private invoke(name: string, values: Arguments): { results: unknown[]; place: Place | undefined } {
    const { index, parameters } = this.operator(name);
    let place: Place | undefined;
    const toNative = (value: unknown): unknown => {
      if (Array.isArray(value)) return value.map(toNative);
      if (!(value instanceof TorchTensor)) return value;
      if (place && place !== value.place) throw new Error(`${name} was given both host and device tensors.`);
      place = value.place;
      return value.id;
    };

    const last = values.at(-1);
    const named = last && Object.getPrototypeOf(last) === Object.prototype ? last : undefined;
    const native = (named ? values.slice(0, -1) : values).map(toNative);
    for (const [key, value] of Object.entries(named ?? {})) {
      if (!parameters.includes(key)) throw new Error(`${name} has no argument named ${key}.`);
      native[parameters.indexOf(key)] = toNative(value);
    }
    return { results: guarded(name, () => this.addon.call(index, native)), place };
  }

  private operator(name: string): { index: number; parameters: string[] } {
    let found = this.operators.get(name);
    if (!found) {
      const [base, overload = ''] = name.split('.');
      found = this.addon.findOperator(base.includes('::') ? base : `aten::${base}`, overload);
      this.operators.set(name, found);
    }
    return found;
  }
}

function guarded<T>(name: string, call: () => T): T {
  try {
    return call();
  } catch (error) {
    const Kind = codeOf(error) === 'OUT_OF_MEMORY' ? OutOfMemoryError : Error;
    throw new Kind(`${name}: ${messageOf(error)}`);
  }
}

function dtypeOf(values: HostArray): DType {
  if (values instanceof Float32Array) return DType.fp32;
  if (values instanceof Float64Array) return DType.fp64;
  return values instanceof Int32Array ? DType.int32 : DType.uint8;
}

function bytesOf(values: HostArray): Uint8Array {
  return new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
}
