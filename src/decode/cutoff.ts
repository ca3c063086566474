/** The score below which a hypothesis cannot get into the beam, given those of this frame so far. */
export class Cutoff {
  value = Number.NEGATIVE_INFINITY;
  /** The best `size` scores, as a heap with the least on top. */
  private readonly heap: Float64Array;

  /** The beam holds `size` hypotheses, none more than `margin` below the best. */
  constructor(
    readonly size: number,
    private readonly margin: number,
  ) {
    this.heap = new Float64Array(size);
  }

  reset(): void {
    this.value = Number.NEGATIVE_INFINITY;
    this.heap.fill(this.value);
  }

  /** Takes a score that is not below the cutoff. */
  add(score: number): void {
    const { heap, size } = this;
    let at = 0;
    for (let child = 1; child < size; child = 2 * at + 1) {
      if (child + 1 < size && heap[child + 1] < heap[child]) child++;
      if (heap[child] >= score) break;
      heap[at] = heap[child];
      at = child;
    }
    heap[at] = score;
    this.value = Math.max(this.value, heap[0], score - this.margin);
  }
}
