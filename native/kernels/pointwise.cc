// GELU, dropout and sums down columns.
#include "vector.h"

namespace hubert {
namespace {

// The elements of a task that is worth handing to another thread.
constexpr long GRAIN = 32768;
// So many frames of the first convolution's output stay in the cache from their product to their GELU.
constexpr long TILE_FRAMES = 96;

void geluHere(long length, const float* x, const float* gradient, float* out) {
  if (gradient) {
    forEachVector(length, [=](long i, long n) {
      store(out + i, load(gradient + i, n) * Gelu(load(x + i, n)).slope, n);
    });
  } else {
    forEachVector(length, [=](long i, long n) { store(out + i, Gelu(load(x + i, n)).value, n); });
  }
}

// Calls finish(task, first frame, frames, their products) for each tile. Frames count across the batch.
template <class Finish>
void forEachTile(const WindowProduct& w, const Finish& finish) {
  const long tasksPerRow = divideUp(w.frames, WINDOW_ROWS);
  inParallel(w.batch * tasksPerRow, [&](long task) {
    thread_local Scratch scratch;
    float* const products = scratch.reserve(TILE_FRAMES * w.channels);
    const long row = task / tasksPerRow, start = task % tasksPerRow * WINDOW_ROWS;
    const Matrix filters{w.filters + row * w.depth * w.channels, w.channels};
    for (long t = start; t < std::min(start + WINDOW_ROWS, w.frames); t += TILE_FRAMES) {
      const long frame = row * w.frames + t, frames = std::min(TILE_FRAMES, w.frames - t);
      multiply({frames, w.channels, w.depth, {w.windows + frame * w.depth, w.depth}, filters, products, w.channels});
      finish(task, frame, frames, products);
    }
  });
}

}  // namespace

void gelu(long count, const float* x, const float* gradient, float* out) {
  inParallel(divideUp(count, GRAIN), [=](long task) {
    const long start = task * GRAIN;
    geluHere(std::min(GRAIN, count - start), x + start, gradient ? gradient + start : nullptr, out + start);
  });
}

void dropout(Rows rows, const float* x, Dropout dropout, const float* addend, float* out) {
  const long taskRows = divideUp(GRAIN, rows.width);
  inParallel(divideUp(rows.count, taskRows), [=](long task) {
    for (long row = task * taskRows; row < std::min(rows.count, (task + 1) * taskRows); row++) {
      const RowDropout noise(dropout, row);
      forEachVector(rows.width, [&](long column, long n) {
        const long i = row * rows.width + column;
        store(out + i, load(x + i, n) * noise.factors(column) + (addend ? load(addend + i, n) : Vector{}), n);
      });
    }
  });
}

void sumRows(Rows rows, const float* x, const float* factors, float* out) {
  // Summing in runs keeps the rounding of a long column small.
  constexpr long RUN = 128, MOST_COLUMNS = 1024;
  const long columns = std::min(MOST_COLUMNS, divideUp(rows.width, threadCount() * 16) * 16);
  inParallel(divideUp(rows.width, columns), [=](long task) {
    const long left = task * columns, width = std::min(columns, rows.width - left);
    std::fill_n(out + left, width, 0);
    for (long top = 0; top < rows.count; top += RUN) {
      Vector sums[MOST_COLUMNS / LANES] = {};
      for (long row = top; row < std::min(top + RUN, rows.count); row++) {
        forEachVector(width, [&](long column, long n) {
          const long i = row * rows.width + left + column;
          sums[column / LANES] += load(x + i, n) * (factors ? load(factors + i, n) : broadcast(1));
        });
      }
      forEachVector(width, [&](long c, long n) {
        store(out + left + c, load(out + left + c, n) + sums[c / LANES], n);
      });
    }
  });
}

void windowGelu(const WindowProduct& w, float* out) {
  forEachTile(w, [&](long, long frame, long frames, float* products) {
    geluHere(frames * w.channels, products, nullptr, out + frame * w.channels);
  });
}

void windowGeluBackward(const WindowProduct& w, const float* gradient, float* partialSums) {
  forEachTile(w, [&](long task, long frame, long frames, float* products) {
    geluHere(frames * w.channels, products, gradient + frame * w.channels, products);
    const Matrix windows{w.windows + frame * w.depth, w.depth};
    const bool accumulate = frame % w.frames % WINDOW_ROWS > 0;
    multiply({w.depth, w.channels, frames, windows.transposed(), {products, w.channels},
              partialSums + task * w.depth * w.channels, w.channels, accumulate});
  });
}

}  // namespace hubert
