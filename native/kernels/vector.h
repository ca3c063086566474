// All that differs between AVX-512 and AVX2, and the functions of a vector that several kernels use.
#pragma once
#include <immintrin.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "kernels.h"

#define UNROLLED _Pragma("GCC unroll 16")
#define INLINE inline __attribute__((always_inline))

namespace hubert {

#ifdef __AVX512F__
constexpr long LANES = 16, REGISTERS = 32;
#else
constexpr long LANES = 8, REGISTERS = 16;
#endif

using Vector = float __attribute__((vector_size(4 * LANES)));
using Bits = uint32_t __attribute__((vector_size(4 * LANES)));
using Integers = int32_t __attribute__((vector_size(4 * LANES)));

#ifdef __AVX512F__
constexpr Integers LANE = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
INLINE Vector loadFirst(const float* from, long count) { return _mm512_maskz_loadu_ps((1 << count) - 1, from); }
INLINE void storeFirst(float* to, Vector x, long count) { _mm512_mask_storeu_ps(to, (1 << count) - 1, x); }
INLINE void interleave(Vector a, Vector b, Vector& low, Vector& high) {
  const Integers order = (LANE >> 1) + ((LANE & 1) << 4);
  low = _mm512_permutex2var_ps(a, (__m512i)order, b);
  high = _mm512_permutex2var_ps(a, (__m512i)(order + 8), b);
}
INLINE Vector squareRoot(Vector x) { return _mm512_sqrt_ps(x); }
#else
constexpr Integers LANE = {0, 1, 2, 3, 4, 5, 6, 7};
INLINE __m256i maskOf(long count) { return (__m256i)(LANE < int(count)); }
INLINE Vector loadFirst(const float* from, long count) { return _mm256_maskload_ps(from, maskOf(count)); }
INLINE void storeFirst(float* to, Vector x, long count) { _mm256_maskstore_ps(to, maskOf(count), x); }
INLINE void interleave(Vector a, Vector b, Vector& low, Vector& high) {
  const __m256 first = _mm256_unpacklo_ps(a, b), second = _mm256_unpackhi_ps(a, b);
  low = _mm256_permute2f128_ps(first, second, 0x20);
  high = _mm256_permute2f128_ps(first, second, 0x31);
}
INLINE Vector squareRoot(Vector x) { return _mm256_sqrt_ps(x); }
#endif

// These touch no more than `count` floats. The lanes beyond them load as 0.
INLINE Vector load(const float* from, long count = LANES) {
  if (count < LANES) return loadFirst(from, count);
  Vector x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

INLINE void store(float* to, Vector x, long count = LANES) {
  if (count < LANES) storeFirst(to, x, count);
  else __builtin_memcpy(to, &x, sizeof x);
}

// Calls step(index, count) for each vector of an array. Only the last may be short.
template <class Step>
INLINE void forEachVector(long length, const Step& step) {
  long i = 0;
  for (; i + LANES <= length; i += LANES) step(i, LANES);
  if (i < length) step(i, length - i);
}

INLINE Vector broadcast(float value) { return value - Vector{}; }
// With no arithmetic, which could change bits that are not a number.
INLINE Vector broadcastBits(const float* from) {
  uint32_t bits;
  __builtin_memcpy(&bits, from, sizeof bits);
  return (Vector)(bits + Bits{});
}
INLINE Vector firstLanes(Vector x, long count, float rest = 0) { return LANE < int(count) ? x : broadcast(rest); }

// Combines all lanes, by halves.
template <class Combine>
INLINE float reduce(Vector x, const Combine& combine) {
  UNROLLED for (int half = LANES / 2; half > 0; half /= 2) {
    Vector low, high;
    interleave(x, x, low, high);
    x = combine(low, high);
  }
  return x[0];
}

INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }
INLINE float sumOfLanes(Vector x) { return reduce(x, std::plus<>()); }

// Lane i gets the sum of x[i]'s lanes. It overwrites x.
INLINE Vector sumsOfLanes(Vector (&x)[LANES]) {
  UNROLLED for (long half = LANES / 2; half > 0; half /= 2) {
    UNROLLED for (long i = 0; i < half; i++) {
      Vector low, high;
      interleave(x[i], x[i + half], low, high);
      x[i] = low + high;
    }
  }
  return x[0];
}

// 1.5 · 2²³: adding it leaves the nearest integer in the low bits.
constexpr float ROUNDER = 12582912;

// eˣ for x ≤ 0. It is 0 below e⁻⁶⁰, since subnormal numbers are slow.
INLINE Vector exponential(Vector x) {
  const Vector shifted = x * 1.44269504f + ROUNDER, n = shifted - ROUNDER;
  const Vector r = x - n * 0.693359375f + n * 2.12194440e-4f;  // x − n·ln 2
  Vector series = broadcast(1 / 5040.f);
  UNROLLED for (float term : {1 / 720.f, 1 / 120.f, 1 / 24.f, 1 / 6.f, 0.5f, 1.f, 1.f}) series = series * r + term;
  const Vector power = (Vector)(((Bits)shifted + 127) << 23);
  return x < -60 ? Vector{} : series * power;
}

// x·Φ(x) and its slope, with erf from Abramowitz and Stegun's formula 7.1.26, as in ATen: within 1.5e-7.
struct Gelu {
  Vector value, slope;

  INLINE explicit Gelu(Vector x) {
    const Vector bell = exponential(x * x * -0.5f);
    const Vector t = 1 / ((Vector)((Bits)x & 0x7fffffff) * (0.3275911f * 0.70710678f) + 1);
    Vector series = broadcast(1.061405429f / 2);
    UNROLLED for (float term : {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f}) {
      series = series * t + term / 2;
    }
    const Vector tail = series * t * bell, below = x < 0 ? tail : 1 - tail;
    value = x * below;
    slope = below + x * bell * 0.39894228f;
  }
};

// One row's dropout: a hash of the column, under two keys that SplitMix64 makes of the seed and the row.
class RowDropout {
 public:
  RowDropout(Dropout dropout, long row) : threshold(dropout.rate * 4294967296.0), scale(1 / (1 - dropout.rate)) {
    key = ((uint64_t(dropout.seed) << 32) + row + 1) * 0x9e3779b97f4a7c15;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    key ^= key >> 31;
  }

  // What to multiply by: 0, or 1 / (1 − rate).
  INLINE Vector factors(long column) const {
    if (threshold == 0) return broadcast(1);
    Bits bits = ((Bits)LANE + uint32_t(column + key)) * 0x9e3779b1;
    bits = (bits ^ bits >> 16 ^ uint32_t(key >> 32)) * 0x85ebca6b;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35;
    return bits < threshold ? Vector{} : broadcast(scale);
  }

 private:
  uint64_t key;
  uint32_t threshold;
  float scale;
};

// A thread's working memory. On a huge page it spreads evenly over the sets of a cache.
class Scratch {
 public:
  float* reserve(long floats) {
    constexpr long PAGE = 2 << 20;
    if (4 * floats > bytes) {
      const long wanted = divideUp(4 * floats, PAGE) * PAGE;
      void* fresh = std::aligned_alloc(PAGE, wanted);
      if (!fresh) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
      madvise(fresh, wanted, MADV_HUGEPAGE);
#endif
      std::free(data);
      data = static_cast<float*>(fresh);
      bytes = wanted;
    }
    return data;
  }

  ~Scratch() { std::free(data); }

 private:
  float* data = nullptr;
  long bytes = 0;
};

}  // namespace hubert
