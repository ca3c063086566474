export function elementCount(shape: readonly number[]): number {
  return shape.reduce((count, size) => count * size, 1);
}
