// How a module declares its weights: torchaudio's name, a shape and the distribution it starts from.
import type { Engine } from '../engine/engine.js';
import type { Affine, Norm, Tensor } from '../engine/layers.js';
import type { ParameterShape, Parameters } from '../engine/parameters.js';
import { Random } from '../support/random.js';
import { elementCount } from '../support/shapes.js';

/** Fills zeroed `values`. `initial` gives the starting values of another weight, by its full name. */
export type Initializer = (values: Float32Array, random: Random, initial: (name: string) => Float32Array) => void;

export const zeros: Initializer = () => {};
export const ones: Initializer = (values) => void values.fill(1);

export function normal(deviation: number): Initializer {
  return (values, random) => void random.fillNormal(values, deviation);
}

export function uniform(low: number, high: number): Initializer {
  return (values, random) => void random.fillUniform(values, low, high);
}

export interface WeightSpec extends ParameterShape {
  initializer: Initializer;
}

/** A place in the tree of weight names. `resolve` turns each declaration into the tensor that the module keeps. */
export class Weights {
  constructor(
    private readonly resolve: (spec: WeightSpec) => Tensor,
    readonly prefix = '',
  ) {}

  at(name: string): Weights {
    return new Weights(this.resolve, `${this.prefix}${name}.`);
  }

  tensor(name: string, shape: readonly number[], initializer: Initializer): Tensor {
    return this.resolve({ name: this.prefix + name, shape, initializer });
  }

  /** Starts as PyTorch's linear layers do, unless given a `deviation`: then normal, with no bias, as BERT's do. */
  linear(name: string, inputs: number, outputs: number, deviation?: number): Required<Affine> {
    const fanIn = uniform(-1 / Math.sqrt(inputs), 1 / Math.sqrt(inputs));
    return {
      weight: this.tensor(`${name}.weight`, [outputs, inputs], deviation ? normal(deviation) : fanIn),
      bias: this.tensor(`${name}.bias`, [outputs], deviation ? zeros : fanIn),
    };
  }

  norm(name: string, channels: number): Norm {
    return {
      weight: this.tensor(`${name}.weight`, [channels], ones),
      bias: this.tensor(`${name}.bias`, [channels], zeros),
    };
  }
}

/** The weights that `build` declares, in order. Nothing is allocated. */
export function declaredWeights(build: (weights: Weights) => unknown): WeightSpec[] {
  const specs: WeightSpec[] = [];
  build(
    new Weights((spec) => {
      specs.push(spec);
      return { shape: spec.shape };
    }),
  );
  return specs;
}

/** Each weight has a generator of its own, so its values depend on the seed and its name alone. */
export function initialValues(specs: readonly WeightSpec[], name: string, seed: number | string): Float32Array {
  const { shape, initializer } = specs.find((spec) => spec.name === name) as WeightSpec;
  const values = new Float32Array(elementCount(shape));
  initializer(values, new Random(seed, 'weights', name), (other) => initialValues(specs, other, seed));
  return values;
}

export interface Instance<Model> {
  model: Model;
  specs: readonly WeightSpec[];
  /** All zero, until the caller writes initial or stored values. The caller disposes of them. */
  parameters: Parameters;
}

export function instantiate<Model>(engine: Engine, build: (weights: Weights) => Model): Instance<Model> {
  const specs = declaredWeights(build);
  const parameters = engine.parameters(specs);
  return { model: build(new Weights(({ name }) => parameters.tensor(name))), specs, parameters };
}
