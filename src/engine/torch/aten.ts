// libtorch's tensors and operators from TypeScript. Operators keep ATen's names and argument order.

import { codeOf, messageOf } from '../../support/errors.js';
import { elementCount } from '../../support/shapes.js';
import { OutOfMemoryError } from '../engine.js';
import { Handle, Scopes } from '../lifetime.js';
import type { HostArray } from '../tensor.js';
import type { Addon } from './addon.js';
import { Wire } from './wire.js';

/** c10::ScalarType */
export const DType = { uint8: 0, int16: 2, int32: 3, int64: 4, fp16: 5, fp32: 6, fp64: 7, bool: 11, bf16: 15 } as const;
export type DType = (typeof DType)[keyof typeof DType];

/**
 * Kept even when the device is the CPU, so that a host tensor in device arithmetic, which would fail only on a GPU,
 * fails everywhere.
 */
export type Place = 'host' | 'device';

export class TorchTensor extends Handle {
  constructor(
    readonly aten: Aten,
    private readonly number: number,
    readonly place: Place,
    private description?: { dtype: DType; shape: number[] },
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

export type Argument = TorchTensor | number | boolean | string | null | undefined | readonly Argument[];
/** Named arguments come last, as one object. */
type Arguments = readonly (Argument | Record<string, Argument>)[];

export class Aten {
  readonly scopes = new Scopes();
  /** The part of dropout's seeds that changes from batch to batch in a replay, and the tensor that holds it. */
  key: { value: number; tensor?: TorchTensor } = { value: 0 };
  private readonly wire = new Wire<TorchTensor>();
  private readonly operators = new Map<string, { index: number; parameters: string[] }>();

  constructor(
    readonly addon: Addon,
    readonly device: string,
  ) {}

  get onCuda(): boolean {
    return this.device.startsWith('cuda');
  }

  get deviceIndex(): number {
    return Number(this.device.split(':')[1] ?? 0);
  }

  /** The first result of "name", "name.overload" or "library::name". */
  op(name: string, ...values: Arguments): TorchTensor {
    return this.tensors(name, values)[0];
  }

  /** Every result. One that the operator leaves undefined is undefined here too. */
  ops(name: string, ...values: Arguments): TorchTensor[] {
    return this.tensors(name, values);
  }

  /** The result of an operator that gives no tensor, as text. */
  query(name: string, ...values: Arguments): string {
    return String(this.invoke(name, values));
  }

  create(name: 'empty.memory_format' | 'zeros' | 'ones', shape: readonly number[], dtype: DType): TorchTensor {
    return this.placed('device', name, shape, dtype, /* layout */ null, this.device);
  }

  scalar(value: number, dtype: DType): TorchTensor {
    return this.placed('device', 'scalar_tensor', value, dtype, /* layout */ null, this.device);
  }

  /** 0, 1, … length − 1 */
  ramp(length: number, dtype: DType): TorchTensor {
    return this.placed('device', 'arange', length, dtype, /* layout */ null, this.device);
  }

  /** What a kernel of ours must add to the key's tensor to have this seed. */
  offsetOf(seed: number): number {
    return (seed - this.key.value) >>> 0;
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
    try {
      const found = this.addon.gradients(output.id, gradient.id, ids);
      return found.map((id) => (id ? new TorchTensor(this, id, output.place) : undefined));
    } catch (error) {
      throw restated('backward', error);
    }
  }

  /** Seeds the generator that ATen's dropout and attention draw from. */
  seed(seed: number): void {
    this.addon.seed(this.device, seed);
  }

  private placed(place: Place, name: string, ...values: Arguments): TorchTensor {
    return this.tensors(name, values, place)[0];
  }

  private tensors(name: string, values: Arguments, placed?: Place): TorchTensor[] {
    const answer = this.invoke(name, values);
    const place = placed ?? this.wire.place;
    if (!place) throw new Error(`${name} has no tensor to take its device from: use create().`);
    return this.wire.read(
      answer,
      (id, dtype, shape) => new TorchTensor(this, id, place, { dtype: dtype as DType, shape }),
    );
  }

  private invoke(name: string, values: Arguments): ReturnType<Addon['call']> {
    const { index, parameters } = this.operator(name);
    const { wire } = this;
    try {
      const start = wire.write(inOrder(values, parameters), parameters.length);
      return this.addon.call(index, wire.numbers, start, wire.texts);
    } catch (error) {
      throw restated(name, error);
    }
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

/** With the named arguments in their places. */
function inOrder(values: Arguments, parameters: string[]): readonly Argument[] {
  const last = values[values.length - 1];
  if (last?.constructor !== Object) return values as Argument[];
  const ordered = values.slice(0, -1) as Argument[];
  for (const [key, value] of Object.entries(last)) {
    if (!parameters.includes(key)) throw new Error(`There is no argument named ${key}.`);
    ordered[parameters.indexOf(key)] = value;
  }
  return ordered;
}

export function restated(name: string, error: unknown): Error {
  const isMemory = error instanceof OutOfMemoryError || codeOf(error) === 'OUT_OF_MEMORY';
  return new (isMemory ? OutOfMemoryError : Error)(`${name}: ${messageOf(error)}`);
}

export function dtypeOf(values: HostArray): DType {
  if (values instanceof Float32Array) return DType.fp32;
  if (values instanceof Float64Array) return DType.fp64;
  if (values instanceof Int16Array) return DType.int16;
  return values instanceof Int32Array ? DType.int32 : DType.uint8;
}

export function bytesOf(values: HostArray): Uint8Array {
  return new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
}
