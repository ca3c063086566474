// How a product is cut into tiles, whether it is in float32 or in 16-bit integers.
#pragma once
#include "vector.h"

namespace hubert {

constexpr long TILE_ROWS = 6, TILE_VECTORS = REGISTERS / 8, PANEL = TILE_VECTORS * LANES;
// The only size that bears on rounding: it is the same on every processor.
constexpr long MAX_DEPTH = 400;
// The rows of a that are packed at once.
constexpr long STRIP_ROWS = 8 * TILE_ROWS;
// The floats in a cache line.
constexpr long LINE = 16;

INLINE Product part(const Product& p, long row, long rows, long column, long columns) {
  return {std::min(rows, p.rows - row), std::min(columns, p.columns - column), p.depth,
          p.a.from(row, 0), p.b.from(0, column), p.out + row * p.outStep + column, p.outStep,
          p.accumulate, p.bias ? p.bias + column : nullptr, p.inInt16, p.reach + row - column};
}

// For the tiles that start at this row.
INLINE long neededColumns(const Product& p, long row) { return std::min(p.columns, row + TILE_ROWS + p.reach); }

// to[c][r] = from[r][c], for up to LANES rows and columns. Rows beyond `rows` count as 0, and `stored` are written.
INLINE void transposeSquare(const float* from, long fromStep, long rows, long columns, float* to, long toStep,
                            long stored) {
  Vector x[LANES], y[LANES];
  UNROLLED for (long r = 0; r < LANES; r++) x[r] = r < rows ? load(from + r * fromStep, columns) : Vector{};
  UNROLLED for (long round = 1; round < LANES; round *= 2) {
    UNROLLED for (long r = 0; r < LANES / 2; r++) interleave(x[r], x[r + LANES / 2], y[2 * r], y[2 * r + 1]);
    UNROLLED for (long r = 0; r < LANES; r++) x[r] = y[r];
  }
  UNROLLED for (long c = 0; c < LANES; c++) if (c < columns) store(to + c * toStep, x[c], stored);
}

// The same for any number of columns. Whole squares get code of their own, free of masks.
inline void transposeBand(const float* from, long fromStep, long rows, long columns, float* to, long toStep,
                          long stored) {
  for (long c = 0; c < columns; c += LANES) {
    const bool whole = rows >= LANES && c + LANES <= columns;
    if (whole) transposeSquare(from + c, fromStep, LANES, LANES, to + c * toStep, toStep, LANES);
    else transposeSquare(from + c, fromStep, rows, columns - c, to + c * toStep, toStep, stored);
  }
}

// A product whose b fits in the cache.
void multiplyBlockInInt16(const Product&);

}  // namespace hubert
