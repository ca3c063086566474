// Splitting a batch by rows, so that memory depends on the size of a piece and not of the batch.

export interface Rows {
  /** These rows of an array [B, …]. */
  of<T extends { length: number; slice(start: number, end: number): T }>(array: T): T;
}

/** As few pieces as hold at most `maxSamples` each, of even sizes. A row is never split. */
export function splitRows(rows: number, samplesPerRow: number, maxSamples: number): Rows[] {
  const count = Math.ceil(rows / Math.max(1, Math.floor(maxSamples / samplesPerRow)));
  return Array.from({ length: rows > 0 ? count : 0 }, (_, i) => {
    const [first, end] = [i, i + 1].map((edge) => Math.ceil((edge * rows) / count));
    return {
      of: (array) => (count === 1 ? array : array.slice((first * array.length) / rows, (end * array.length) / rows)),
    };
  });
}
