// The CPU kernels, on plain float32 arrays. They are compiled once for each instruction set, without libtorch's
// headers. Every sum has an order that depends on the shapes alone, so the thread count changes no bit.
#pragma once
#include <cstdint>
#include <functional>

namespace hubert {

// Runs task(0) to task(count - 1), in any order, on libtorch's threads.
void inParallel(long count, const std::function<void(long)>& task);
long threadCount();

inline long divideUp(long value, long divisor) {
  return (value + divisor - 1) / divisor;
}

// One of its steps is 1. The other is free, so rows may overlap, as a convolution's windows do.
struct Matrix {
  const float* data;
  long rowStep, columnStep = 1;

  Matrix from(long row, long column) const { return {data + row * rowStep + column * columnStep, rowStep, columnStep}; }
  Matrix transposed() const { return {data, columnStep, rowStep}; }
};

// out [rows, columns] = a [rows, depth] · b [depth, columns], plus the bias if any, plus out if `accumulate`.
struct Product {
  long rows, columns, depth;
  Matrix a, b;
  float* out;
  long outStep;
  bool accumulate = false;
  const float* bias = nullptr;
  bool inInt16 = false;
  // Of row r, the columns after r + reach may be left as they are.
  long reach = INT32_MAX;
};

// The distances between the operands of successive products. With an outStep of 0 the products are summed.
struct Batch {
  long count, aStep, bStep, outStep;
};

// What a symmetric product is replaced with, unless the addend is null.
struct Blend {
  const float* addend;
  float ofProduct, ofAddend, ofIdentity;
};

// Which elements are dropped follows from the seed, the row and the column, so no mask is stored.
struct Dropout {
  double rate;
  uint32_t seed;
};

struct Rows {
  long count, width;
};

// The rows that one task takes, where a kernel leaves a partial sum for each task.
constexpr long NORM_ROWS = 64, WINDOW_ROWS = 960;

struct Norm {
  const float *weight, *bias;
  float epsilon;
  bool thenGelu;
};

struct Attention {
  long batch, frames, heads, headWidth;
  const float* qkv;     // [batch, frames, 3, heads, headWidth]
  const int64_t* keys;  // [batch], the unpadded frames
  Dropout dropout;
  bool inInt16;
};

// GELU(windows [batch, frames, depth] · filters [batch, depth, channels]), where depth is small.
struct WindowProduct {
  long batch, frames, depth, channels;
  const float *windows, *filters;
};

// Turns Q and K of [batch, frames, 3, heads, 2, pairs]. A `direction` of −1 turns them back.
struct Rotation {
  long batch, frames, heads, pairs;
  const float *cosines, *sines;  // [frames, pairs]
  float direction;
};

// The gated linear unit of x, then a depthwise convolution with `before` frames of zeros in front.
struct GatedConv {
  long batch, frames, channels, kernel, before;
  const float* x;       // [batch, frames, values and gates, channels]
  const float* weight;  // [channels, kernel]
};

// product.cc. `multiply` stays on the calling thread.
void multiply(const Product&);
void multiplyInParallel(const Product&, const Batch&);
// For a result that is known to be symmetric, and is contiguous. Only its lower half is multiplied.
void multiplySymmetric(Product, const Batch&, const Blend&);
void transpose(long batch, Rows, const float* x, float* out);

// pointwise.cc. With a `gradient`, gelu gives the gradient of x. Each optional array may be null.
void gelu(long count, const float* x, const float* gradient, float* out);
void dropout(Rows, const float* x, Dropout, const float* addend, float* out);
void sumRows(Rows, const float* x, const float* factors, float* out);
void windowGelu(const WindowProduct&, float* out);
void windowGeluBackward(const WindowProduct&, const float* gradient,
                        float* partialSums /* [batch, tasks, depth, channels] */);

// norm.cc
void layerNorm(Rows, const float* x, const Norm&, float* out);
void layerNormBackward(Rows, const float* x, const Norm&, const float* gradient, float* dx,
                       float* partialSums /* [tasks, weight and bias, width] */);

// resample.cc. Plays each row of x at its speed, through a filter [4 taps, phases]. There are a power of 2 phases.
void resample(Rows, const float* x, const double* speeds, const float* filter, long phases, long samples, float* out);

// gated-conv.cc
void gatedConv(const GatedConv&, float* out /* [batch, frames, channels] */);
void gatedConvBackward(const GatedConv&, const float* gradient, float* dx,
                       float* partialSums /* [batch, channels, kernel] */);

// attention.cc
void rotate(const Rotation&, const float* qkv, float* out);
void attend(const Attention&, float* out /* [batch, frames, heads, headWidth] */);
void attendBackward(const Attention&, const float* gradient, float* qkvGradient);

}  // namespace hubert
