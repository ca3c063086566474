import type { Engine } from '../engine/engine.js';
import type { Tensor } from '../engine/layers.js';
import type { GradientSum } from '../engine/ranks.js';

/** Running sums that stay on the device, so that a whole update reads back once. */
export class Totals {
  private readonly onDevice = new Map<string, Tensor>();
  private readonly onHost = new Map<string, number>();

  constructor(
    private readonly engine: Engine,
    private readonly names: readonly string[],
  ) {}

  /** Call it in a scope. */
  add(sums: Record<string, Tensor | number>): void {
    for (const [name, value] of Object.entries(sums)) {
      if (typeof value === 'number') this.onHost.set(name, (this.onHost.get(name) ?? 0) + value);
      else this.hold(name, this.plus(name, value));
    }
  }

  /** Sums them over all ranks, along with the gradients, and reads them back together with `last()`. */
  async read(gradients: GradientSum, last: () => Tensor): Promise<{ sums: Record<string, number>; last: number }> {
    const { engine, names } = this;
    engine.scope(() => {
      const scalars = names.map((name) => {
        const [device, host] = [this.onDevice.get(name), this.onHost.get(name)];
        return device && host === undefined ? device : this.plus(name, engine.upload(Float32Array.of(host ?? 0), []));
      });
      for (const [i, sum] of gradients.send(scalars).entries()) this.hold(names[i], sum);
    });
    await gradients.arrived();
    const values = engine.scope(() =>
      engine.read(engine.stack([...names.map((name) => this.onDevice.get(name) as Tensor), last()])),
    );
    return { sums: Object.fromEntries(names.map((name, i) => [name, values[i]])), last: values[names.length] };
  }

  dispose(): void {
    for (const tensor of this.onDevice.values()) this.engine.dispose(tensor);
    this.onDevice.clear();
  }

  private plus(name: string, value: Tensor): Tensor {
    const earlier = this.onDevice.get(name);
    return earlier ? this.engine.weightedSum([earlier, value].map((term) => [1, term])) : value;
  }

  private hold(name: string, tensor: Tensor): void {
    const earlier = this.onDevice.get(name);
    this.onDevice.set(name, this.engine.keep(tensor));
    if (earlier) this.engine.dispose(earlier);
  }
}
