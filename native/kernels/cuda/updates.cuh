// Kernels that change the flat arrays of gradients and weights.
#pragma once
#include "device.cuh"

// The most sums, or runs of parameters, that one launch takes.
constexpr int JOBS = 24;

// gradients[j] += the sum of the rows of partialSums[j], for j = blockIdx.z.
struct AddPartialSums {
  In partialSums[JOBS];
  InOut gradients[JOBS];

  DEVICE void run() const {
    const Array &parts = partialSums[blockIdx.z], &gradient = gradients[blockIdx.z];
    const Matrix matrix{parts.size / gradient.size, gradient.size};
    if (Index(blockIdx.y) * blockDim.x * PACK >= matrix.width) return;
    Pack total;
    matrix.forEachRow([&](Index row) {
      const Loaded part = parts.load(matrix.span(row));
      EACH(i) total[i] += part[i];
    });
    total = sumDown<256>(total);
    if (threadIdx.y > 0) return;
    const Loaded earlier = gradient.load(matrix.columns());
    EACH(i) total[i] += earlier[i];
    gradient.store(matrix.columns(), total);
  }
};

// Adds to a convolution's gradient [outputs, inputs, taps] each utterance's, which is [outputs, taps, inputs]: the
// first `firstTaps` in one array, and the rest in another. Here the matrix is [outputs · taps, inputs].
struct AddTaps {
  In first, rest;
  InOut gradient;
  Matrix matrix;
  Index utterances, taps, firstTaps;

  DEVICE void run() const {
    matrix.forEachRow([&](Index row) {
      if (row >= matrix.rows) return;
      const Index outputs = matrix.rows / taps, output = row / taps, tap = row % taps;
      const bool isFirst = tap < firstTaps;
      const Index count = isFirst ? firstTaps : taps - firstTaps, place = isFirst ? tap : tap - firstTaps;
      Pack total;
      for (Index b = 0; b < utterances; b++) {
        const Loaded part = (isFirst ? first : rest).load(matrix.columns((b * outputs + output) * count + place));
        EACH(i) total[i] += part[i];
      }
      EACH(i) if (i < matrix.columns().count) {
        gradient.as<float>()[(output * matrix.width + matrix.column() + i) * taps + tap] += total[i];
      }
    });
  }
};

// Scales the gradients, which is the clipping, steps as PyTorch's Adam or AdamW, writes the weights' 16-bit copy and
// zeroes the gradients. blockIdx.y is a run of parameters that have had equally many steps, and is whole packs.
struct Adam {
  Out copy;
  InOut weights, gradients, means, squares;
  Index starts[JOBS], ends[JOBS];
  float stepSizes[JOBS], rootCorrections[JOBS];
  float gradientScale, penalty, shrinkage, meanRate, squareRate, epsilon;

  DEVICE void run() const {
    const int run = blockIdx.y;
    const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x, threads = Index(gridDim.x) * blockDim.x;
    for (Index at = starts[run] + thread * PACK; at < ends[run]; at += threads * PACK) {
      const Span span{at, PACK};
      const Loaded w = weights.load(span), dw = gradients.load(span), m = means.load(span), v = squares.load(span);
      Pack weight, mean, square;
      EACH(i) {
        const float g = dw[i] * gradientScale + penalty * w[i];
        mean[i] = m[i] + meanRate * (g - m[i]);
        square[i] = v[i] + squareRate * (g * g - v[i]);
        const float step = stepSizes[run] * mean[i] / (sqrtf(square[i]) / rootCorrections[run] + epsilon);
        weight[i] = w[i] - shrinkage * w[i] - step;
      }
      weights.store(span, weight);
      copy.store(span, weight);
      means.store(span, mean);
      squares.store(span, square);
      gradients.store(span, Pack());
    }
  }
};
