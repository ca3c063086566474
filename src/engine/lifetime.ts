// The one rule of tensor lifetime: a scope frees what was made in it, except what it returns.
import type { Tensor } from './layers.js';

/** A counted reference to an engine's array. The scope that makes it, or else its maker, holds the first count. */
export abstract class Handle implements Tensor {
  abstract readonly shape: readonly number[];
  private references = 1;

  constructor(private readonly scopes: Scopes) {
    scopes.adopt(this);
  }

  /** Gives the memory back. Called once. */
  protected abstract free(): void;

  assertAlive(): void {
    if (this.references === 0) throw new Error('A tensor was used after the end of its scope.');
  }

  retain(): this {
    this.assertAlive();
    this.references++;
    return this;
  }

  release(): void {
    this.assertAlive();
    if (--this.references > 0) return;
    this.scopes.live--;
    this.free();
  }
}

export class Scopes {
  live = 0;
  private readonly open: Handle[][] = [];

  adopt(handle: Handle): void {
    this.live++;
    this.open.at(-1)?.push(handle);
  }

  /** Gives the innermost scope a count of its own on a tensor that is held elsewhere. */
  share(handle: Handle): void {
    this.open.at(-1)?.push(handle.retain());
  }

  /** `items.reduce(step, x)`, holding one intermediate result at a time. */
  chain<T extends Handle, Item>(x: T, items: readonly Item[], step: (x: T, item: Item, index: number) => T): T {
    if (items.length === 0) return x;
    return this.run(() => {
      const last = this.chain(x, items.slice(0, -1), step);
      return step(last, items.at(-1) as Item, items.length - 1);
    });
  }

  run<T>(compute: () => T): T {
    const made: Handle[] = [];
    let returned: Set<Handle> | undefined;
    this.open.push(made);
    try {
      const result = compute();
      if (result instanceof Promise) throw new Error('A scope cannot span an await: use keep() and dispose().');
      returned = handlesIn(result, new Set());
      return result;
    } finally {
      this.open.pop();
      // What the outermost scope returns is the caller's to dispose of.
      for (const handle of made) {
        if (returned?.has(handle)) this.open.at(-1)?.push(handle);
        else handle.release();
      }
    }
  }
}

function handlesIn(value: unknown, found: Set<Handle>): Set<Handle> {
  if (value instanceof Handle) found.add(value);
  else if (Array.isArray(value)) for (const item of value) handlesIn(item, found);
  else if (value && Object.getPrototypeOf(value) === Object.prototype) handlesIn(Object.values(value), found);
  return found;
}
