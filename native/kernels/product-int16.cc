// Products in 16-bit integers, of which one instruction multiplies twice as many as it does floats.
//
// Call a row of a or a column of b a line. Each line is scaled to a norm of 32,767 and rounded, so by Cauchy and
// Schwarz no sum leaves 32 bits. That costs up to 2e-4 of the line's root mean square, about as fp16 would.
// A word holds two elements of a line, one from each half of it. Words are moved about as if they were floats.
#include "tiles.h"

namespace hubert {
namespace {

constexpr float NORM = 32767;

struct Depth {
  explicit Depth(long elements) : words(divideUp(elements, 2)), pairs(elements / 2) {}
  // With an odd depth, the last word has only its first half.
  long words, pairs;
};

INLINE Vector wordsOf(Vector first, Vector second, Vector factor) {
  return (Vector)(((Bits)(first * factor + ROUNDER) & 0xffff) | (Bits)(second * factor + ROUNDER) << 16);
}

// What a line's integers count in. It is not finite if the line is not, which carries that into the product.
INLINE Vector unitOf(Vector squares) { return squareRoot(squares + 1e-30f) * (1 / NORM); }

// Up to LANES lines, each contiguous → [lines, words], and LANES units.
void roundAlong(const float* from, long step, long lines, long depth, float* to, long toStep, float* units) {
  const auto [words, pairs] = Depth(depth);
  Vector squares[LANES];
  for (long line = 0; line < LANES; line++) {
    const float* const x = from + std::min(line, lines - 1) * step;
    Vector even{}, odd{};
    long k = 0;
    for (; k + 2 * LANES <= depth; k += 2 * LANES) {
      __builtin_prefetch(x + 4 * step + k);
      even += load(x + k) * load(x + k), odd += load(x + k + LANES) * load(x + k + LANES);
    }
    forEachVector(depth - k, [&](long i, long n) { even += load(x + k + i, n) * load(x + k + i, n); });
    squares[line] = even + odd;
  }
  const Vector unit = unitOf(sumsOfLanes(squares)), factors = 1 / unit;
  store(units, unit);
  for (long line = 0; line < lines; line++) {
    const float* const x = from + line * step;
    const Vector factor = broadcast(factors[line]);
    float* const row = to + line * toStep;
    long k = 0;
    for (; k + LANES <= pairs; k += LANES) store(row + k, wordsOf(load(x + k), load(x + words + k), factor));
    if (k < words) store(row + k, wordsOf(load(x + k, words - k), load(x + words + k, pairs - k), factor));
  }
}

// Lines that lie side by side → [groups, words, GROUP], and their units. Both are filled up to a whole vector.
template <long GROUP>
void roundAcross(const float* from, long step, long lines, long depth, float* to, float* units, float* factors) {
  const auto [words, pairs] = Depth(depth);
  const auto forEachPair = [&, words = words, pairs = pairs](const auto& use) {
    for (long k = 0; k < words; k++) {
      const float *const first = from + k * step, *const second = first + words * step;
      if (k < pairs) forEachVector(lines, [&](long i, long n) { use(k, i, load(first + i, n), load(second + i, n)); });
      else forEachVector(lines, [&](long i, long n) { use(k, i, load(first + i, n), Vector{}); });
    }
  };
  for (long i = 0; i < lines; i += LANES) store(units + i, Vector{});
  forEachPair([&, words = words](long k, long i, Vector a, Vector b) {
    __builtin_prefetch(from + (k + 8) * step + i);
    __builtin_prefetch(from + (k + 8 + words) * step + i);
    store(units + i, a * a + (b * b + load(units + i)));
  });
  for (long i = 0; i < lines; i += LANES) {
    store(units + i, unitOf(load(units + i)));
    store(factors + i, 1 / load(units + i));
  }
  forEachPair([&, words = words](long k, unsigned long i, Vector a, Vector b) {
    store(to + (i / GROUP * words + k) * GROUP + i % GROUP, wordsOf(a, b, load(factors + i)));
  });
}

// In assembly, since a compiler reorders integer sums until it runs out of registers.
INLINE Integers addPairProducts(Integers sum, Vector a, Vector b) {
  Integers products;
  asm("vpmaddwd %2, %3, %1; vpaddd %1, %0, %0" : "+v"(sum), "=v"(products) : "v"(a), "v"(b));
  return sum;
}

// Up to TILE_ROWS rows of words and one panel of them. Element (r, k) of a is at r · ROW_STEP + k · STEP.
template <long VECTORS, long ROW_STEP, long STEP>
[[gnu::noinline]] void multiplyTile(const Product& p, const float* rowUnits, const float* columnUnits) {
  Integers sums[TILE_ROWS][VECTORS] = {};
  UNROLLED for (long r = 0; r < TILE_ROWS; r++) {
    UNROLLED for (long c = 0; c < VECTORS * LANES; c += LINE) __builtin_prefetch(p.out + r * p.outStep + c, 1);
  }

  const float *a = p.a.data, *b = p.b.data, *const end = b + p.depth * PANEL;
  _Pragma("GCC unroll 2") for (; b < end; a += STEP, b += PANEL) {
    Vector factors[VECTORS];
    UNROLLED for (long v = 0; v < VECTORS; v++) factors[v] = load(b + v * LANES);
    UNROLLED for (long r = 0; r < TILE_ROWS; r++) {
      const Vector word = broadcastBits(a + r * ROW_STEP);
      UNROLLED for (long v = 0; v < VECTORS; v++) sums[r][v] = addPairProducts(sums[r][v], word, factors[v]);
    }
  }

  // Left to itself, a compiler would store these in every round of the loop, to have registers for what follows.
  Vector totals[TILE_ROWS][VECTORS];
  UNROLLED for (long r = 0; r < TILE_ROWS; r++) {
    UNROLLED for (long v = 0; v < VECTORS; v++) asm volatile("vcvtdq2ps %1, %0" : "=v"(totals[r][v]) : "v"(sums[r][v]));
  }

  const auto [height, width, depth, rows, panel, out, outStep, accumulate, bias, inInt16, reach] = p;
  UNROLLED for (long v = 0; v < VECTORS; v++) {
    const long count = v < VECTORS - 1 ? LANES : width - v * LANES;
    const Vector shift = bias ? load(bias + v * LANES, count) : Vector{}, unit = load(columnUnits + v * LANES);
    UNROLLED for (long r = 0; r < TILE_ROWS; r++) {
      float* to = out + r * outStep + v * LANES;
      const Vector sum = totals[r][v] * rowUnits[r];
      if (r < height) store(to, sum * unit + (accumulate ? load(to, count) + shift : shift), count);
    }
  }
}

template <long ROW_STEP, long STEP, long VECTORS = TILE_VECTORS>
INLINE void multiplyNarrowestTile(const Product& p, const float* rowUnits, const float* columnUnits) {
  if constexpr (VECTORS > 1) {
    if (p.columns <= (VECTORS - 1) * LANES) {
      return multiplyNarrowestTile<ROW_STEP, STEP, VECTORS - 1>(p, rowUnits, columnUnits);
    }
  }
  multiplyTile<VECTORS, ROW_STEP, STEP>(p, rowUnits, columnUnits);
}

// The words of a line, up to a whole number of cache lines.
constexpr long LINE_WORDS = (MAX_DEPTH / 2 + LINE - 1) / LINE * LINE;

}  // namespace

[[gnu::flatten]] void multiplyBlockInInt16(const Product& p) {
  thread_local Scratch scratch;
  const long words = Depth(p.depth).words, width = divideUp(p.columns, PANEL) * PANEL;
  float* const strip = scratch.reserve(STRIP_ROWS * (LINE_WORDS + 2) + width * (words + 2));
  float *const rowUnits = strip + STRIP_ROWS * LINE_WORDS, *const columnUnits = rowUnits + STRIP_ROWS;
  float *const factors = columnUnits + width, *const panels = factors + width + STRIP_ROWS;

  if (p.b.columnStep == 1) {
    roundAcross<PANEL>(p.b.data, p.b.rowStep, p.columns, p.depth, panels, columnUnits, factors);
  } else {
    for (long c = 0; c < p.columns; c += LANES) {
      const long lines = std::min(LANES, p.columns - c);
      roundAlong(p.b.from(0, c).data, p.b.columnStep, lines, p.depth, strip, LINE_WORDS, columnUnits + c);
      transposeBand(strip, LINE_WORDS, lines, words, panels + c / PANEL * PANEL * words + c % PANEL, PANEL, LANES);
    }
  }

  const bool byRows = p.a.columnStep == 1;
  for (long top = 0; top < p.rows; top += STRIP_ROWS) {
    const long rows = std::min(STRIP_ROWS, p.rows - top);
    const Matrix a = p.a.from(top, 0);
    if (!byRows) roundAcross<STRIP_ROWS>(a.data, a.columnStep, rows, p.depth, strip, rowUnits, factors);
    for (long r = 0; byRows && r < rows; r += LANES) {
      roundAlong(a.from(r, 0).data, a.rowStep, std::min(LANES, rows - r), p.depth, strip + r * LINE_WORDS, LINE_WORDS,
                 rowUnits + r);
    }
    for (long r = 0; r < rows; r += TILE_ROWS) {
      for (long c = 0; c < neededColumns(p, top + r); c += PANEL) {
        Product tile = part(p, top + r, TILE_ROWS, c, PANEL);
        tile.depth = words;
        tile.a.data = strip + r * (byRows ? LINE_WORDS : 1);
        tile.b.data = panels + c * words;
        if (byRows) multiplyNarrowestTile<LINE_WORDS, 1>(tile, rowUnits + r, columnUnits + c);
        else multiplyNarrowestTile<1, STRIP_ROWS>(tile, rowUnits + r, columnUnits + c);
      }
    }
  }
}

}  // namespace hubert
