// The gradients of biases and norms come from the kernels as a partial sum for each block. Finishing each would take
// a launch of its own, so they wait here for one that finishes many.

import { elementCount } from '../../../../support/shapes.js';
import type { TorchTensor as T } from '../../aten.js';
import type { Graph } from '../../graph.js';
import { eachJob, JOBS, type Launch, type Maybe, PACK, WARP } from './launcher.js';

export class PartialSums {
  private jobs: { parameters: T[]; parts: T; slot: T }[] = [];
  private waiting: (() => void)[] = [];

  constructor(
    private readonly graph: Graph,
    private readonly launch: Launch,
  ) {}

  /** `parts` has a row for each partial sum of the stacked gradients of `parameters`. Gives what a rule returns. */
  add(parameters: T[], parts: Maybe): Maybe[] {
    const { graph } = this;
    const slot = parts && graph.gradientSlot(parameters);
    if (parts && !slot) {
      const stacked = graph.aten.op('view', graph.kernels.sumRows(parts), [-1, ...parameters[0].shape.slice(1)]);
      return graph.deliver(parameters, stacked);
    }
    if (parts && slot) {
      // Two jobs of one launch must not add to the same place.
      const clashes = this.jobs.some((job) => job.parameters.some((parameter) => parameters.includes(parameter)));
      if (clashes || this.jobs.length === JOBS) this.flush();
      this.jobs.push({ parameters, parts: parts.retain(), slot });
    }
    return parameters.map(() => undefined);
  }

  afterwards(work: () => void): void {
    if (this.jobs.length === 0) work();
    else this.waiting.push(work);
  }

  flush(): void {
    const { jobs, waiting } = this;
    if (jobs.length === 0) return;
    [this.jobs, this.waiting] = [[], []];
    try {
      const across = Math.ceil(Math.max(...jobs.map(({ slot }) => elementCount(slot.shape))) / PACK / WARP);
      this.launch('AddPartialSums', [1, across, jobs.length, WARP, 8], {
        reads: eachJob(jobs, ({ parts }) => parts, undefined),
        updates: eachJob(jobs, ({ slot }) => slot, undefined),
      });
    } finally {
      for (const { parts } of jobs) parts.release();
    }
    for (const work of waiting) work();
  }
}
