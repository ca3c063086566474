// Layer norm, alone or with the GELU after it. The backward pass needs only the input: a row's statistics are taken
// again while it is in the cache.
#include <cmath>

#include "vector.h"

namespace hubert {
namespace {

class Standardized {
 public:
  INLINE Standardized(const float* row, long width, float epsilon) : row(row) {
    Vector sum{}, squares{};
    forEachVector(width, [&](long i, long n) { sum += load(row + i, n); });
    mean = sumOfLanes(sum) / width;
    forEachVector(width, [&](long i, long n) {
      const Vector centred = firstLanes(load(row + i, n) - mean, n);
      squares += centred * centred;
    });
    scale = 1 / std::sqrt(sumOfLanes(squares) / width + epsilon);
  }

  INLINE Vector at(long i, long n) const { return (load(row + i, n) - mean) * scale; }

  const float* row;
  float mean, scale;
};

}  // namespace

void layerNorm(Rows rows, const float* x, const Norm& given, float* out) {
  inParallel(divideUp(rows.count, NORM_ROWS), [&](long task) {
    const Norm norm = given;
    const long width = rows.width;
    for (long row = task * NORM_ROWS; row < std::min(rows.count, (task + 1) * NORM_ROWS); row++) {
      const Standardized z(x + row * width, width, norm.epsilon);
      float* const to = out + row * width;
      forEachVector(width, [&](long i, long n) {
        const Vector y = z.at(i, n) * load(norm.weight + i, n) + load(norm.bias + i, n);
        store(to + i, norm.thenGelu ? Gelu(y).value : y, n);
      });
    }
  });
}

// With z the standardized row and dz its gradient: dx = scale · (dz − mean(dz) − z · mean(dz · z)).
void layerNormBackward(Rows rows, const float* x, const Norm& given, const float* gradient, float* dx,
                       float* partialSums) {
  inParallel(divideUp(rows.count, NORM_ROWS), [&](long task) {
    const Norm norm = given;
    const long width = rows.width;
    float *const dWeight = partialSums + 2 * task * width, *const dBias = dWeight + width;
    std::fill_n(dWeight, 2 * width, 0);
    for (long row = task * NORM_ROWS; row < std::min(rows.count, (task + 1) * NORM_ROWS); row++) {
      const Standardized z(x + row * width, width, norm.epsilon);
      const float* const from = gradient + row * width;
      float* const to = dx + row * width;
      Vector sum{}, weightedSum{};
      forEachVector(width, [&](long i, long n) {
        const Vector value = z.at(i, n), weight = load(norm.weight + i, n);
        Vector dy = load(from + i, n);
        if (norm.thenGelu) dy *= Gelu(value * weight + load(norm.bias + i, n)).slope;
        store(dWeight + i, load(dWeight + i, n) + dy * value, n);
        store(dBias + i, load(dBias + i, n) + dy, n);
        const Vector dz = dy * weight;
        store(to + i, dz, n);
        sum += dz;
        weightedSum += dz * value;
      });
      const float mean = sumOfLanes(sum) / width, weightedMean = sumOfLanes(weightedSum) / width;
      forEachVector(width, [&](long i, long n) {
        store(to + i, (load(to + i, n) - mean - z.at(i, n) * weightedMean) * z.scale, n);
      });
    }
  });
}

}  // namespace hubert
