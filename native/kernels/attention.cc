// Attention with dropout, a block of queries at a time. No frames × frames array is kept: the backward pass makes
// each block's weights, and their dropout, again.
#include <cmath>

#include "vector.h"

namespace hubert {
namespace {

constexpr long QUERIES = 102;

// One head of one utterance.
struct Head {
  Head(const Attention& all, long index)
      : width(all.headWidth),
        outStep(all.heads * width),
        step(3 * outStep),
        keys(all.keys[index / all.heads]),
        // An odd number of cache lines, so that a column spreads over the cache's sets.
        scoreStep((divideUp(keys, 16) | 1) * 16),
        offset(index / all.heads * all.frames * step + index % all.heads * width),
        outOffset(index / all.heads * all.frames * outStep + index % all.heads * width),
        scale(1 / std::sqrt(float(width))),
        q{all.qkv + offset, step},
        k{q.data + outStep, step},
        v{k.data + outStep, step},
        inInt16(all.inInt16) {}

  void multiply(Product product) const {
    product.inInt16 = inInt16;
    hubert::multiply(product);
  }

  // Turns a row of scores into their exponentials, and gives the factor that makes those sum to 1.
  INLINE float exponentiate(float* row) const {
    Vector most = broadcast(-INFINITY), sum{};
    forEachVector(keys, [&](long i, long n) { most = larger(firstLanes(load(row + i, n), n, -INFINITY), most); });
    const float peak = reduce(most, larger);
    forEachVector(keys, [&, scale = scale](long i, long n) {
      const Vector weight = firstLanes(exponential((load(row + i, n) - peak) * scale), n);
      store(row + i, weight);
      sum += weight;
    });
    return 1 / sumOfLanes(sum);
  }

  long width, outStep, step, keys, scoreStep, offset, outOffset;
  float scale;
  Matrix q, k, v;
  bool inInt16;
};

thread_local Scratch scratch;

}  // namespace

void rotate(const Rotation& all, const float* qkv, float* out) {
  inParallel(all.batch, [=](long row) {
    const long pairs = all.pairs, width = all.heads * 2 * pairs;
    for (long t = 0; t < all.frames; t++) {
      const long start = (row * all.frames + t) * 3 * width, values = start + 2 * width;
      forEachVector(pairs, [&](long i, long n) {
        const Vector cos = load(all.cosines + t * pairs + i, n);
        const Vector sin = load(all.sines + t * pairs + i, n) * all.direction;
        for (long at = start + i; at < values; at += 2 * pairs) {
          const Vector first = load(qkv + at, n), second = load(qkv + at + pairs, n);
          store(out + at, first * cos - second * sin, n);
          store(out + at + pairs, second * cos + first * sin, n);
        }
      });
      std::copy_n(qkv + values, width, out + values);
    }
  });
}

void attend(const Attention& all, float* out) {
  const long blocks = divideUp(all.frames, QUERIES);
  inParallel(all.batch * all.heads * blocks, [&](long task) {
    const long index = task / blocks, top = task % blocks * QUERIES, queries = std::min(QUERIES, all.frames - top);
    const Head h(all, index);
    float* const weights = scratch.reserve(QUERIES * h.scoreStep);
    h.multiply({queries, h.keys, h.width, h.q.from(top, 0), h.k.transposed(), weights, h.scoreStep});
    for (long r = 0; r < queries; r++) {
      float* const row = weights + r * h.scoreStep;
      const float share = h.exponentiate(row);
      const RowDropout noise(all.dropout, index * all.frames + top + r);
      for (long i = 0; i < h.keys; i += LANES) store(row + i, load(row + i) * share * noise.factors(i));
    }
    h.multiply({queries, h.width, h.keys, {weights, h.scoreStep}, h.v, out + h.outOffset + top * h.outStep, h.outStep});
  });
}

// With p a row's weights before dropout and dp their gradient, the scores' gradient is p · (dp − Σ p · dp).
void attendBackward(const Attention& all, const float* gradient, float* qkvGradient) {
  inParallel(all.batch * all.heads, [&](long index) {
    const Head h(all, index);
    float *const dq = qkvGradient + h.offset, *const dk = dq + h.outStep, *const dv = dk + h.outStep;
    for (long t = h.keys; t < all.frames; t++) {
      for (float* padded : {dk, dv}) std::fill_n(padded + t * h.step, h.width, 0);
    }
    float *const weights = scratch.reserve(2 * QUERIES * h.scoreStep), *const slopes = weights + QUERIES * h.scoreStep;
    for (long top = 0; top < all.frames; top += QUERIES) {
      const long queries = std::min(QUERIES, all.frames - top);
      const Matrix q = h.q.from(top, 0), dOut{gradient + h.outOffset + top * h.outStep, h.outStep};
      h.multiply({queries, h.keys, h.width, q, h.k.transposed(), weights, h.scoreStep});
      h.multiply({queries, h.keys, h.width, dOut, h.v.transposed(), slopes, h.scoreStep});
      for (long r = 0; r < queries; r++) {
        float *const row = weights + r * h.scoreStep, *const slope = slopes + r * h.scoreStep;
        const float share = h.exponentiate(row);
        const RowDropout noise(all.dropout, index * all.frames + top + r);
        Vector sum{};
        forEachVector(h.keys, [&](long i, long n) {
          const Vector dp = load(slope + i, n) * noise.factors(i);
          store(slope + i, dp);
          sum += load(row + i) * dp;
        });
        const float mean = sumOfLanes(sum) * share;
        for (long i = 0; i < h.keys; i += LANES) {
          const Vector p = load(row + i) * share;
          store(slope + i, p * (load(slope + i) - mean) * h.scale);
          store(row + i, p * noise.factors(i));
        }
      }
      const Matrix dropped{weights, h.scoreStep}, dScores{slopes, h.scoreStep};
      h.multiply({queries, h.width, h.keys, dScores, h.k, dq + top * h.step, h.step});
      h.multiply({h.keys, h.width, queries, dScores.transposed(), q, dk, h.step, /*accumulate=*/top > 0});
      h.multiply({h.keys, h.width, queries, dropped.transposed(), dOut, dv, h.step, /*accumulate=*/top > 0});
    }
  });
}

}  // namespace hubert
