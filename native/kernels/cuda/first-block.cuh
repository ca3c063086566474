// The waveform's convolution, its group norm and GELU. Over windows with mean m and covariance Σ, a channel with
// filter w has mean w·m and variance wᵀΣw, so the norm folds into the filters and the output is written once.
#pragma once
#include "device.cuh"

// A window is its samples and then a 1, which carries the bias.
constexpr int TAPS = 10, DEPTH = TAPS + 1;

// blockIdx.z is the utterance, and blockIdx.x a run of its frames.
struct Windows {
  Index samples, stride, frames;

  DEVICE Index first() const { return (frames + gridDim.x - 1) / gridDim.x * blockIdx.x; }
  DEVICE Index end() const { return lesser(frames, (frames + gridDim.x - 1) / gridDim.x * (blockIdx.x + 1)); }
  DEVICE Index part() const { return Index(blockIdx.z) * gridDim.x + blockIdx.x; }
  DEVICE float at(const In& waveforms, Index frame, int k) const {
    return k < TAPS ? waveforms.as<float>()[blockIdx.z * samples + frame * stride + k] : 1;
  }
};

// Σ x xᵀ over the unpadded windows. In float64: a high-pass filter's variance on speech is a small difference.
struct WindowMoments {
  In waveforms, unpaddedFrames;
  Out moments;  // [utterances, parts, DEPTH, DEPTH]
  Windows windows;

  DEVICE void run() const {
    if (threadIdx.x >= DEPTH * DEPTH) return;
    const Index end = unpaddedFrames ? lesser(windows.end(), unpaddedFrames.as<int>()[blockIdx.z]) : windows.end();
    const int j = threadIdx.x / DEPTH, k = threadIdx.x % DEPTH;
    double sum = 0;
    for (Index t = windows.first(); t < end; t++) {
      sum += double(windows.at(waveforms, t, j)) * windows.at(waveforms, t, k);
    }
    moments.as<double>()[windows.part() * DEPTH * DEPTH + threadIdx.x] = sum;
  }
};

// Of utterance blockIdx.z. All the block, of at least DEPTH² threads, must make it.
struct Statistics {
  const double* means;  // of x xᵀ

  DEVICE explicit Statistics(const In& moments) {
    constexpr int SIZE = DEPTH * DEPTH;
    SHARED double shared[SIZE];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    if (thread < SIZE) {
      const Index parts = moments.size / SIZE / gridDim.z;
      const double* const first = moments.as<double>() + blockIdx.z * parts * SIZE;
      double sum = 0, count = 0;
      for (Index part = 0; part < parts; part++) {
        sum += first[part * SIZE + thread];
        count += first[part * SIZE + SIZE - 1];
      }
      shared[thread] = count > 0 ? sum / count : 0;
    }
    barrier();
    means = shared;
  }

  DEVICE double mean(int k) const { return means[TAPS * DEPTH + k]; }

  // (Σw)ₖ
  DEVICE double spread(const float* w, int k) const {
    double sum = 0;
    for (int j = 0; j < TAPS; j++) sum += (means[k * DEPTH + j] - mean(k) * mean(j)) * w[j];
    return sum;
  }

  DEVICE double inverseDeviation(const float* w, float epsilon) const {
    double variance = epsilon;
    _Pragma("unroll 1") for (int k = 0; k < TAPS; k++) variance += w[k] * spread(w, k);
    return 1 / sqrt(variance);
  }
};

struct FoldNorm {
  In moments, weight, gain, shift;
  Out filters;  // [utterances, DEPTH, channels]
  float epsilon;

  DEVICE void run() const {
    const Statistics statistics(moments);
    const Index channels = gain.size, c = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    if (c >= channels) return;
    const float* const w = weight.as<float>() + c * TAPS;
    float* const filter = filters.as<float>() + blockIdx.z * DEPTH * channels + c;
    const double scale = gain.as<float>()[c] * statistics.inverseDeviation(w, epsilon);
    double bias = shift.as<float>()[c];
    for (int k = 0; k < TAPS; k++) {
      const float tap = w[k] * scale;
      filter[k * channels] = tap;
      bias -= tap * statistics.mean(k);
    }
    filter[TAPS * channels] = bias;
  }
};

// A thread's pack of channels, whose filters stay in its registers.
struct Filters {
  Pack taps[DEPTH];

  DEVICE Filters(const In& filters, const Matrix& output) {
    UNROLLED for (int k = 0; k < DEPTH; k++) {
      const Loaded tap = filters.load(output.columns(blockIdx.z * DEPTH + k));
      EACH(i) taps[k][i] = tap[i];
    }
  }

  DEVICE Pack applyTo(const float (&window)[DEPTH]) const {
    Pack sum;
    UNROLLED for (int k = 0; k < DEPTH; k++) EACH(i) sum[i] += taps[k][i] * window[k];
    return sum;
  }
};

struct WindowGelu {
  In waveforms, filters;
  Out result;
  Windows windows;
  Matrix output;  // [utterances · frames, channels]

  DEVICE void run() const {
    if (output.column() >= output.width) return;
    const Filters own(filters, output);
    for (Index t = windows.first(), end = windows.end(); t < end; t++) {
      float window[DEPTH];
      UNROLLED for (int k = 0; k < DEPTH; k++) window[k] = windows.at(waveforms, t, k);
      Pack y = own.applyTo(window);
      EACH(i) y[i] = Activation(y[i]).value;
      result.store(output.span(blockIdx.z * windows.frames + t), y);
    }
  }
};

struct WindowGeluBackward {
  In waveforms, filters, gradient;
  Out filterSums;  // [utterances, parts, DEPTH, channels]
  Windows windows;
  Matrix output;

  DEVICE void run() const {
    if (output.column() >= output.width) return;
    const Filters own(filters, output);
    const auto gradientAt = [&](Index t) { return gradient.load(output.span(blockIdx.z * windows.frames + t)); };
    Pack sums[DEPTH];
    // So many registers leave room for few threads, so each asks for the next frame before it needs it.
    Loaded next = gradientAt(windows.first());
    for (Index t = windows.first(), end = windows.end(); t < end; t++) {
      const Loaded dy = next;
      next = gradientAt(t + 1);
      float window[DEPTH];
      UNROLLED for (int k = 0; k < DEPTH; k++) window[k] = windows.at(waveforms, t, k);
      Pack dx = own.applyTo(window);
      EACH(i) dx[i] = Activation(dx[i]).slope * dy[i];
      UNROLLED for (int k = 0; k < DEPTH; k++) EACH(i) sums[k][i] += dx[i] * window[k];
    }
    UNROLLED for (int k = 0; k < DEPTH; k++) filterSums.store(output.columns(windows.part() * DEPTH + k), sums[k]);
  }
};

// With r = 1 / deviation, G the gradient of the filter on centred windows, and s = w·G:
// d gain = r·s, and dw = gain · r · (G − r²·s·Σw). A block is WARP channels by DEPTH.
struct FoldNormBackward {
  In moments, weight, gain, filterSums;
  Out weightSums, gainSums, shiftSums;  // a row for each utterance
  float epsilon;

  DEVICE void run() const {
    SHARED double sums[DEPTH][WARP];
    const Index channels = gain.size, c = Index(blockIdx.x) * WARP + threadIdx.x;
    const Index parts = filterSums.size / (DEPTH * channels * gridDim.z);
    const int k = threadIdx.y;
    double sum = 0;
    for (Index part = 0; part < parts && c < channels; part++) {
      sum += filterSums.as<float>()[((blockIdx.z * parts + part) * DEPTH + k) * channels + c];
    }
    sums[k][threadIdx.x] = sum;
    const Statistics statistics(moments);  // Its barrier serves for `sums` too.
    if (c >= channels) return;

    const float* const w = weight.as<float>() + c * TAPS;
    const auto centred = [&](int j) { return sums[j][threadIdx.x] - statistics.mean(j) * sums[TAPS][threadIdx.x]; };
    double s = 0;
    for (int j = 0; j < TAPS; j++) s += w[j] * centred(j);
    const double r = statistics.inverseDeviation(w, epsilon);
    const Index at = blockIdx.z * channels + c;
    if (k < TAPS) {
      weightSums.as<float>()[at * TAPS + k] = gain.as<float>()[c] * r * (centred(k) - r * r * s * statistics.spread(w, k));
    } else {
      gainSums.as<float>()[at] = r * s;
      shiftSums.as<float>()[at] = sum;
    }
  }
};
