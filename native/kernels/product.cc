// Matrix products, after Goto and van de Geijn (2008). A block of b is packed into panels that stay in the second
// cache, rows of a stream past it, and a tile of the output is summed in registers.
#include <unistd.h>

#include "tiles.h"

namespace hubert {
namespace {

// The most rows of a that share one packing of b.
constexpr long TASK_ROWS = 1200;

// The floats of b that fit in the second cache beside what streams through it.
long blockFloats() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const long bytes = std::clamp(sysconf(_SC_LEVEL2_CACHE_SIZE), 256L << 10, 2L << 20);
#else
  constexpr long bytes = 256 << 10;
#endif
  return bytes / 4 * 6 / 10;
}

long depthOfBlocks(long depth) {
  return depth <= MAX_DEPTH ? std::max(1L, depth) : divideUp(divideUp(depth, divideUp(depth, MAX_DEPTH)), LINE) * LINE;
}

long panelsPerBlock(long depth) {
  return std::max(1L, blockFloats() / (PANEL * depthOfBlocks(depth)));
}

// b [depth, columns] → [panels, depth, PANEL], with zeros up to a whole vector.
void packPanels(Matrix b, long depth, long columns, float* to) {
  const auto place = [=](long column) { return to + column / PANEL * PANEL * depth + column % PANEL; };
  if (b.columnStep == 1) {
    for (long k = 0; k < depth; k++) {
      const float* row = b.from(k, 0).data;
      forEachVector(columns, [&](long c, long count) { store(place(c) + k * PANEL, load(row + c, count)); });
    }
  } else {
    for (long c = 0; c < columns; c += LANES) {
      transposeBand(b.from(0, c).data, b.columnStep, columns - c, depth, place(c), PANEL, LANES);
    }
  }
}

// a [rows, depth], stored by columns → [depth, STRIP_ROWS]
void packStrip(Matrix a, long rows, long depth, float* to) {
  for (long k = 0; k < depth; k++) {
    forEachVector(rows, [&](long r, long count) {
      __builtin_prefetch(a.from(r, k + 16).data);
      store(to + k * STRIP_ROWS + r, load(a.from(0, k).data + r, count));
    });
  }
}

// A product of up to TILE_ROWS rows and one packed panel.
template <long VECTORS>
[[gnu::noinline]] void multiplyTile(const Product& p) {
  Vector sums[TILE_ROWS][VECTORS] = {};
  const float* rows[TILE_ROWS];
  UNROLLED for (long r = 0; r < TILE_ROWS; r++) {
    const long row = std::min(r, p.rows - 1);
    rows[r] = p.a.data + row * p.a.rowStep;
    UNROLLED for (long c = 0; c < VECTORS * LANES; c += LINE) __builtin_prefetch(p.out + row * p.outStep + c, 1);
  }

  const float *b = p.b.data, *const end = b + p.depth * PANEL;
  const long step = p.a.columnStep;
  _Pragma("GCC unroll 2") for (long k = 0; b < end; k += step, b += PANEL) {
    Vector factors[VECTORS];
    UNROLLED for (long v = 0; v < VECTORS; v++) factors[v] = load(b + v * LANES);
    UNROLLED for (long r = 0; r < TILE_ROWS; r++) {
      const Vector value = broadcast(rows[r][k]);
      UNROLLED for (long v = 0; v < VECTORS; v++) sums[r][v] += value * factors[v];
    }
  }

  const auto [height, width, depth, a, panel, out, outStep, accumulate, bias, inInt16, reach] = p;
  UNROLLED for (long v = 0; v < VECTORS; v++) {
    const long count = v < VECTORS - 1 ? LANES : width - v * LANES;
    const Vector shift = bias ? load(bias + v * LANES, count) : Vector{};
    UNROLLED for (long r = 0; r < TILE_ROWS; r++) {
      if (r >= height) break;
      float* to = out + r * outStep + v * LANES;
      store(to, sums[r][v] + (accumulate ? load(to, count) + shift : shift), count);
    }
  }
}

template <long VECTORS = TILE_VECTORS>
INLINE void multiplyNarrowestTile(const Product& p) {
  if constexpr (VECTORS > 1) {
    if (p.columns <= (VECTORS - 1) * LANES) return multiplyNarrowestTile<VECTORS - 1>(p);
  }
  multiplyTile<VECTORS>(p);
}

// A product whose b fits in the cache.
void multiplyBlock(const Product& p) {
  thread_local Scratch scratch;
  const long panels = divideUp(p.columns, PANEL);
  float* const packedB = scratch.reserve((panels * PANEL + STRIP_ROWS) * p.depth);
  float* const packedA = packedB + panels * PANEL * p.depth;
  packPanels(p.b, p.depth, p.columns, packedB);

  // Columns of a that lie far apart would each cost a cache line, and compete for a few sets.
  const bool packsA = p.a.columnStep > 4 * LINE;
  for (long top = 0; top < p.rows; top += STRIP_ROWS) {
    const long rows = std::min(STRIP_ROWS, p.rows - top);
    if (packsA) packStrip(p.a.from(top, 0), rows, p.depth, packedA);
    for (long r = 0; r < rows; r += TILE_ROWS) {
      for (long c = 0; c < neededColumns(p, top + r); c += PANEL) {
        Product tile = part(p, top + r, TILE_ROWS, c, PANEL);
        tile.b.data = packedB + c * p.depth;
        if (packsA) tile.a = {packedA + r, 1, STRIP_ROWS};
        multiplyNarrowestTile(tile);
      }
    }
  }
}

struct Cut {
  long rows, columns;
};

// The size of task with which the last thread should finish soonest. Thin tasks spend more of their time on packing.
Cut cutForThreads(const Product& p, long products) {
  const long threads = threadCount(), panels = divideUp(p.columns, PANEL);
  const long fewestDown = divideUp(p.rows, TASK_ROWS), fewestAcross = divideUp(panels, panelsPerBlock(p.depth));
  Cut best{};
  long least = INT64_MAX;
  for (long across = fewestAcross; across <= std::min(panels, fewestAcross + threads); across++) {
    const long fewestRounds = divideUp(products * across * fewestDown, threads);
    for (long rounds = fewestRounds; rounds < fewestRounds + 3; rounds++) {
      const long down = rounds * threads / (products * across);
      const Cut cut{divideUp(p.rows, down * TILE_ROWS) * TILE_ROWS, divideUp(panels, across) * PANEL};
      const long tasks = products * divideUp(p.rows, cut.rows) * divideUp(p.columns, cut.columns);
      const long cost = divideUp(tasks, threads) * (cut.rows + 24) * (cut.columns + 16);
      if (cost < least) best = cut, least = cost;
    }
  }
  return best;
}

}  // namespace

void multiply(const Product& p) {
  const long depth = depthOfBlocks(p.depth), width = panelsPerBlock(p.depth) * PANEL;
  for (long c = 0; c < p.columns; c += width) {
    for (long k = 0; k < std::max(1L, p.depth); k += depth) {
      Product block = part(p, 0, p.rows, c, width);
      block.depth = std::min(depth, p.depth - k);
      block.a = block.a.from(0, k);
      block.b = block.b.from(k, 0);
      if (k > 0) block.accumulate = true, block.bias = nullptr;
      p.inInt16 ? multiplyBlockInInt16(block) : multiplyBlock(block);
    }
  }
}

void multiplyInParallel(const Product& p, const Batch& batch) {
  if (p.rows == 0 || p.columns == 0) return;
  const long separate = batch.outStep ? batch.count : 1, summed = batch.outStep ? 1 : batch.count;
  const Cut cut = cutForThreads(p, separate);
  const long down = divideUp(p.rows, cut.rows), across = divideUp(p.columns, cut.columns);
  inParallel(separate * down * across, [&](long task) {
    const long first = task / (down * across);
    for (long i = first; i < first + summed; i++) {
      Product piece = part(p, task / across % down * cut.rows, cut.rows, task % across * cut.columns, cut.columns);
      piece.a.data += i * batch.aStep, piece.b.data += i * batch.bStep, piece.out += i * batch.outStep;
      if (i > first) piece.accumulate = true, piece.bias = nullptr;
      multiply(piece);
    }
  });
}

void multiplySymmetric(Product p, const Batch& batch, const Blend& blend) {
  p.reach = 0;
  multiplyInParallel(p, batch);
  const long side = p.rows;
  inParallel(batch.count, [&](long i) {
    float* const out = p.out + i * side * side;
    for (long r = 0; blend.addend && r < side; r++) {
      float* const row = out + r * side;
      const float* const addend = blend.addend + (i * side + r) * side;
      forEachVector(r + 1, [&](long c, long n) {
        store(row + c, load(row + c, n) * blend.ofProduct + load(addend + c, n) * blend.ofAddend, n);
      });
      row[r] += blend.ofIdentity;
    }
    for (long top = 0; top < side; top += LANES) {
      const long rows = std::min(LANES, side - top);
      transposeBand(out + top * side, side, rows, top, out + top, side, rows);
      for (long r = top; r < top + rows; r++) {
        for (long c = top; c < r; c++) out[c * side + r] = out[r * side + c];
      }
    }
  });
}

void transpose(long batch, Rows rows, const float* x, float* out) {
  const long size = rows.count * rows.width;
  inParallel(batch, [&](long i) {
    for (long r = 0; r < rows.count; r += LANES) {
      const long left = rows.count - r;
      transposeBand(x + i * size + r * rows.width, rows.width, left, rows.width, out + i * size + r, rows.count, left);
    }
  });
}

}  // namespace hubert
