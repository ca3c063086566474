// Reverse-mode differentiation at the size of layers. An engine records each operation with its own backward rule,
// and so decides what is kept for it and what is computed again.
import type { Handle, Scopes } from './lifetime.js';

type Maybe<T> = T | undefined;

/**
 * Gives the gradient of each input, in order. `wanted[i]` is false where input i needs none. A rule that adds to a
 * parameter's gradient by itself gives undefined for it. A rule must not change `gradient`, which may be shared.
 * `take(input)` hands over the gradient that later uses gave an input, which the rule must then add to its own.
 */
export type BackwardRule<T> = (gradient: T, wanted: boolean[], take: (input: T) => Maybe<T>) => Maybe<T>[];

export interface TapeBackend<T> {
  readonly scopes: Scopes;
  isTrainable(tensor: T): boolean;
  add(a: T, b: T): T;
  addToParameterGradient(parameter: T, gradient: T): void;
}

interface Step<T> {
  output: T;
  inputs: Maybe<T>[];
  saved: Maybe<T>[];
  rule: BackwardRule<T>;
}

export class Tape<T extends Handle> {
  /** Undefined while nothing is being recorded. */
  private steps: Step<T>[] | undefined;
  private readonly tracked = new Set<T>();
  /** Tells `recompute` whether its block is frozen, and so has no backward pass. */
  private sawDifferentiable = false;
  private onFinished: ((parameter: T) => void) | undefined;
  /** How many recorded steps have yet to add to each parameter's gradient. */
  private readonly pendingUses = new Map<T, number>();

  constructor(private readonly backend: TapeBackend<T>) {}

  /** Whether an operation on these inputs would be recorded. If not, it need save nothing. */
  wants(...inputs: Maybe<T>[]): boolean {
    const differentiable = inputs.some((input) => this.needsGradient(input));
    this.sawDifferentiable ||= differentiable;
    return differentiable && this.steps !== undefined;
  }

  /** Records `output`, a new handle. The rule may use the values of `saved` and of parameters, and no others. */
  record(output: T, inputs: Maybe<T>[], saved: Maybe<T>[], rule: BackwardRule<T>): T {
    if (!this.wants(...inputs)) return output;
    for (const tensor of saved) tensor?.retain();
    for (const input of inputs) {
      if (input && this.backend.isTrainable(input)) this.pendingUses.set(input, (this.pendingUses.get(input) ?? 0) + 1);
    }
    this.tracked.add(output);
    this.steps?.push({ output, inputs, saved, rule });
    return output;
  }

  differentiate<R extends { loss: T }>(forward: () => R, one: () => T, onFinished?: (parameter: T) => void): R {
    this.onFinished = onFinished;
    try {
      return this.recording((steps) => {
        const result = this.backend.scopes.run(forward);
        this.backend.scopes.run(() => void this.propagate(steps, result.loss, one()));
        return result;
      });
    } finally {
      this.pendingUses.clear();
      this.tracked.clear();
    }
  }

  /** `compute(x)`, keeping only x: the backward pass runs it again. It must be the only user of its parameters. */
  recompute(x: T, compute: (x: T) => T): T {
    const outer = this.steps;
    if (!outer) return this.backend.scopes.run(() => compute(x));
    this.steps = undefined;
    this.sawDifferentiable = false;
    let output: T;
    try {
      output = this.backend.scopes.run(() => compute(x));
    } finally {
      this.steps = outer;
    }
    if (!this.sawDifferentiable) return output;
    const rule: BackwardRule<T> = (gradient) =>
      this.recording((steps) => [
        this.propagate(
          steps,
          this.backend.scopes.run(() => compute(x)),
          gradient,
          x,
        ),
      ]);
    this.tracked.add(output);
    outer.push({ output, inputs: [x], saved: [x.retain()], rule });
    return output;
  }

  private needsGradient(tensor: Maybe<T>): boolean {
    return tensor !== undefined && (this.tracked.has(tensor) || this.backend.isTrainable(tensor));
  }

  private recording<R>(work: (steps: Step<T>[]) => R): R {
    const outer = this.steps;
    const steps: Step<T>[] = [];
    this.steps = steps;
    try {
      return work(steps);
    } finally {
      this.steps = outer;
      for (const step of steps) releaseAll(step.saved);
    }
  }

  /** Runs the steps backwards, freeing each one's tensors as it goes, and gives the gradient of `source`. */
  private propagate(steps: Step<T>[], output: T, outputGradient: T, source?: T): Maybe<T> {
    this.steps = undefined;
    const gradients = new Map<T, T>([[output, outputGradient.retain()]]);
    try {
      for (let step = steps.at(-1); step; step = steps.at(-1)) {
        this.backward(step, gradients);
        releaseAll(step.saved);
        steps.pop();
        for (const input of step.inputs) if (input) this.countUse(input);
      }
      const result = source && gradients.get(source);
      if (result) this.backend.scopes.share(result);
      return result;
    } finally {
      releaseAll([...gradients.values()]);
    }
  }

  private backward({ output, inputs, rule }: Step<T>, gradients: Map<T, T>): void {
    const gradient = gradients.get(output);
    if (!gradient) return;
    this.backend.scopes.run(() => {
      const wanted = inputs.map((input) => this.needsGradient(input));
      const take = (input: T): Maybe<T> => {
        const earlier = gradients.get(input);
        if (earlier) this.backend.scopes.share(earlier);
        gradients.delete(input);
        earlier?.release();
        return earlier;
      };
      for (const [i, found] of rule(gradient, wanted, take).entries()) {
        const input = inputs[i];
        if (!found || !input || !wanted[i]) continue;
        if (this.backend.isTrainable(input)) {
          this.backend.addToParameterGradient(input, found);
        } else {
          const earlier = gradients.get(input);
          gradients.set(input, (earlier ? this.backend.add(earlier, found) : found).retain());
          earlier?.release();
        }
      }
    });
    gradients.delete(output);
    gradient.release();
  }

  private countUse(parameter: T): void {
    const uses = this.pendingUses.get(parameter);
    if (uses === undefined) return;
    this.pendingUses.set(parameter, uses - 1);
    if (uses === 1) this.onFinished?.(parameter);
  }
}

function releaseAll(handles: Maybe<Handle>[]): void {
  for (const handle of handles) handle?.release();
}
