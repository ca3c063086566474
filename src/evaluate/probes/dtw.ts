// The distance between two runs of frames, by dynamic time warping.

/** One row of the table: the summed angles of the best path to each cell, and its steps. */
let costs = new Float64Array(0);
let steps = new Int32Array(0);

/**
 * The mean angle along the cheapest path through a [rows, columns] part of a matrix of cosines, which starts at
 * `corner` and has `stride` values in each row. Ties go as in Libri-light's scorer: diagonally, then along the row.
 */
export function warpedDistance(
  cosines: Float32Array,
  corner: number,
  stride: number,
  rows: number,
  columns: number,
): number {
  if (costs.length < columns) [costs, steps] = [new Float64Array(columns), new Int32Array(columns)];
  costs.fill(Number.POSITIVE_INFINITY, 0, columns);
  for (let i = 0; i < rows; i++) {
    let diagonal = i === 0 ? 0 : Number.POSITIVE_INFINITY;
    let diagonalSteps = 0;
    let left = Number.POSITIVE_INFINITY;
    let leftSteps = 0;
    for (let j = 0, at = corner + i * stride; j < columns; j++, at++) {
      const above = costs[j];
      const aboveSteps = steps[j];
      const least = Math.min(diagonal, left, above);
      leftSteps = 1 + (least === diagonal ? diagonalSteps : least === left ? leftSteps : aboveSteps);
      left = least + Math.acos(Math.max(-1, Math.min(1, cosines[at])));
      costs[j] = left;
      steps[j] = leftSteps;
      diagonal = above;
      diagonalSteps = aboveSteps;
    }
  }
  return costs[columns - 1] / steps[columns - 1];
}
