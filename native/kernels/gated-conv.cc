// A gated linear unit and the depthwise convolution after it. The gated values exist only in a task's scratch memory.
#include "vector.h"

namespace hubert {
namespace {

// The channels of one task.
constexpr long STRIP = 4 * LANES;
constexpr long SHARED = 8;

INLINE Vector sigmoid(Vector x) {
  const Vector small = exponential(x < 0 ? x : -x);
  return (x < 0 ? small : broadcast(1)) / (1 + small);
}

// Some channels of one utterance.
struct Strip {
  Strip(const GatedConv& all, long task)
      : all(all),
        row(task / divideUp(all.channels, STRIP)),
        left(task % divideUp(all.channels, STRIP) * STRIP),
        width(std::min(STRIP, all.channels - left)),
        paddedSize((all.frames + all.kernel + SHARED) * STRIP) {}

  long at(long t, long c, long step) const { return (row * all.frames + t) * step + left + c; }

  // Fills `padded` [rows, STRIP] with `before` frames of zeros, each value(t, c, n), and zeros again.
  template <class Value>
  INLINE void pad(float* padded, long before, const Value& value) const {
    std::fill_n(padded, paddedSize, 0);
    for (long t = 0; t < all.frames; t++) {
      forEachVector(width, [&](long c, long n) { store(padded + (before + t) * STRIP + c, value(t, c, n)); });
    }
  }

  INLINE void padGated(float* padded) const {
    pad(padded, all.before, [&](long t, long c, long n) {
      const float* const x = all.x + at(t, c, 2 * all.channels);
      return load(x, n) * sigmoid(load(x + all.channels, n));
    });
  }

  // [kernel, STRIP], from the last tap to the first if `reversed`.
  void copyTaps(float* taps, bool reversed) const {
    std::fill_n(taps, all.kernel * STRIP, 0);
    for (long k = 0; k < all.kernel; k++) {
      const long tap = reversed ? all.kernel - 1 - k : k;
      for (long c = 0; c < width; c++) taps[k * STRIP + c] = all.weight[(left + c) * all.kernel + tap];
    }
  }

  // Calls finish(t, c, n, Σᵢ a[t + i, c] · b[i, c]) for each t below `outputs` and each vector of channels.
  // Neighbouring t share the loads of b. The last of them read up to SHARED − 1 rows past the end, and are dropped.
  template <class Finish>
  INLINE void correlate(const float* a, long outputs, const float* b, long count, const Finish& finish) const {
    for (long t = 0; t < outputs; t += SHARED) {
      forEachVector(width, [&](long c, long n) {
        Vector sums[SHARED] = {};
        for (long i = 0; i < count; i++) {
          const Vector factor = load(b + i * STRIP + c);
          UNROLLED for (long j = 0; j < SHARED; j++) sums[j] += load(a + (t + j + i) * STRIP + c) * factor;
        }
        UNROLLED for (long j = 0; j < SHARED; j++) if (t + j < outputs) finish(t + j, c, n, sums[j]);
      });
    }
  }

  const GatedConv& all;
  long row, left, width, paddedSize;
};

thread_local Scratch scratch;

}  // namespace

void gatedConv(const GatedConv& all, float* out) {
  inParallel(all.batch * divideUp(all.channels, STRIP), [&](long task) {
    const Strip s(all, task);
    float *const gated = scratch.reserve(s.paddedSize + all.kernel * STRIP), *const taps = gated + s.paddedSize;
    s.padGated(gated);
    s.copyTaps(taps, false);
    s.correlate(gated, all.frames, taps, all.kernel,
                [&](long t, long c, long n, Vector sum) { store(out + s.at(t, c, all.channels), sum, n); });
  });
}

void gatedConvBackward(const GatedConv& all, const float* gradient, float* dx, float* partialSums) {
  inParallel(all.batch * divideUp(all.channels, STRIP), [&](long task) {
    const Strip s(all, task);
    float* const gated = scratch.reserve(2 * s.paddedSize + all.kernel * STRIP);
    float *const dy = gated + s.paddedSize, *const taps = dy + s.paddedSize;
    const long after = all.kernel - 1 - all.before;
    s.padGated(gated);
    s.pad(dy, after, [&](long t, long c, long n) { return load(gradient + s.at(t, c, all.channels), n); });
    s.copyTaps(taps, true);
    s.correlate(dy, all.frames, taps, all.kernel, [&](long t, long c, long n, Vector ofGated) {
      const long i = s.at(t, c, 2 * all.channels);
      const Vector gate = sigmoid(load(all.x + i + all.channels, n));
      store(dx + i, ofGated * gate, n);
      store(dx + i + all.channels, ofGated * load(gated + (all.before + t) * STRIP + c) * (1 - gate), n);
    });
    s.correlate(gated, all.kernel, dy + after * STRIP, all.frames, [&](long k, long c, long n, Vector sum) {
      for (long lane = 0; lane < n; lane++) {
        partialSums[(s.row * all.channels + s.left + c + lane) * all.kernel + k] = sum[lane];
      }
    });
  });
}

}  // namespace hubert
