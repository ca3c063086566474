// The kernels as operators of libtorch's dispatcher, named hubert::…. Shapes are checked here, and nowhere below.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/csrc/stable/c/shim.h>
#include <torch/library.h>

#include <algorithm>
#include <atomic>

#include "kernels.h"

namespace hubert {

long threadCount() {
  uint32_t count = 1;
  torch_get_num_threads(&count);
  return count;
}

// at::parallel_for is a template over OpenMP. This entry reaches the same threads, whichever runtime libtorch has.
void inParallel(long count, const std::function<void(long)>& task) {
  std::atomic<long> next = 0;
  auto drain = [&] {
    for (long i = next++; i < count; i = next++) task(i);
  };
  const auto run = [](int64_t, int64_t, void* work) { (*static_cast<decltype(drain)*>(work))(); };
  // A task can fail only in reserving its scratch memory.
  if (torch_parallel_for(0, count, 1, run, &drain) != AOTI_TORCH_SUCCESS) throw std::bad_alloc();
}

namespace {

using at::Tensor;
using Optional = std::optional<Tensor>;

Tensor empty(at::IntArrayRef shape) {
  return at::empty(shape, at::kFloat);
}

float* floats(const Tensor& x) {
  TORCH_CHECK(x.is_cpu(), "This kernel takes CPU tensors.");
  return x.data_ptr<float>();
}

// Contiguous, and of the given shape. It converts to its floats, or to null if there is no tensor.
class Dense {
 public:
  Dense(const Optional& x, at::IntArrayRef shape) : tensor(x ? x->contiguous() : Tensor()) {
    TORCH_CHECK(!x || x->sizes() == shape, "Expected the shape ", shape, ", not ", x->sizes(), ".");
  }
  explicit Dense(const Tensor& x) : tensor(x.contiguous()) {}
  operator const float*() const { return tensor.defined() ? floats(tensor) : nullptr; }

 private:
  Tensor tensor;
};

Rows rowsOf(const Tensor& x) {
  TORCH_CHECK(x.dim() > 0 && x.size(-1) > 0, "Expected rows, not the shape ", x.sizes(), ".");
  return {x.numel() / x.size(-1), x.size(-1)};
}

// A replay cannot change a number that it was given, so the part of a seed that changes comes in `key`.
Dropout dropoutOf(double rate, int64_t seed, const Optional& key) {
  TORCH_CHECK(rate >= 0 && rate < 1, "A dropout rate must be at least 0 and below 1.");
  return {rate, uint32_t(seed + (key ? key->item<int32_t>() : 0))};
}

// Each operand is a matrix or a batch of them. It may replace a and b with copies, which must outlive the result.
std::pair<Product, Batch> productOf(const Tensor& out, Tensor& a, Tensor& b, bool inInt16) {
  const long count = a.dim() == 3 ? a.size(0) : b.dim() == 3 ? b.size(0) : 1;
  for (const Tensor& x : {out, a, b}) {
    const bool isBatch = x.dim() == 3 && x.size(0) == count && count > 0;
    TORCH_CHECK(x.dim() == 2 || isBatch, "Expected matrices, not ", x.sizes(), ".");
  }
  const long rows = a.size(-2), depth = a.size(-1), columns = b.size(-1);
  TORCH_CHECK(b.size(-2) == depth && out.size(-2) == rows && out.size(-1) == columns, "The shapes ", a.sizes(), " and ",
              b.sizes(), " cannot be multiplied into ", out.sizes(), ".");
  TORCH_CHECK(columns <= 1 || out.stride(-1) == 1, "The output's rows must be contiguous.");
  const auto matrix = [](Tensor& x) -> Matrix {
    if (x.stride(-1) != 1 && x.stride(-2) != 1) x = x.contiguous();
    return {floats(x), x.stride(-2), x.size(-1) == 1 ? 1 : x.stride(-1)};
  };
  const auto step = [](const Tensor& x) { return x.dim() == 3 ? x.stride(0) : 0; };
  const Product first{rows, columns, depth, matrix(a), matrix(b), floats(out), out.stride(-2), false, nullptr, inInt16};
  return {first, {count, step(a), step(b), step(out)}};
}

// If out alone is a matrix, it takes the sum over the batch.
void productOp(const Tensor& out, Tensor a, Tensor b, const Optional& bias, bool accumulate, bool inInt16) {
  auto [first, batch] = productOf(out, a, b, inInt16);
  const Dense shifts(bias, {first.columns});
  first.accumulate = accumulate, first.bias = shifts;
  multiplyInParallel(first, batch);
}

// For batches whose product is symmetric. With an addend, `factors` blend the product, the addend and the identity.
Tensor symmetricProductOp(Tensor a, Tensor b, bool inInt16, const Optional& addend, at::ArrayRef<double> factors) {
  TORCH_CHECK(a.dim() == 3 && factors.size() == (addend ? 3 : 0), "Expected a batch, and 3 factors or none.");
  const Tensor out = empty({a.size(0), a.size(1), a.size(1)});
  const auto [first, batch] = productOf(out, a, b, inInt16);
  const Dense added(addend, out.sizes());
  const Blend blend = addend ? Blend{added, float(factors[0]), float(factors[1]), float(factors[2])} : Blend{};
  multiplySymmetric(first, batch, blend);
  return out;
}

// [batch, rows, columns] → [batch, columns, rows]
Tensor transposeOp(const Tensor& x) {
  TORCH_CHECK(x.dim() == 3, "Expected a batch of matrices, not ", x.sizes(), ".");
  const Tensor out = empty({x.size(0), x.size(2), x.size(1)});
  transpose(x.size(0), {x.size(1), x.size(2)}, Dense(x), floats(out));
  return out;
}

Tensor geluOp(const Tensor& x, const Optional& gradient) {
  const Tensor out = empty(x.sizes());
  gelu(x.numel(), Dense(x), Dense(gradient, x.sizes()), floats(out));
  return out;
}

Tensor dropoutOp(const Tensor& x, double rate, int64_t seed, const Optional& addend, const Optional& key) {
  const Tensor out = empty(x.sizes());
  dropout(rowsOf(x), Dense(x), dropoutOf(rate, seed, key), Dense(addend, x.sizes()), floats(out));
  return out;
}

Tensor sumRowsOp(const Tensor& x, const Optional& factors) {
  const Rows rows = rowsOf(x);
  const Tensor out = empty({rows.width});
  sumRows(rows, Dense(x), Dense(factors, x.sizes()), floats(out));
  return out;
}

// With a gradient, it gives the filters'.
Tensor windowGeluOp(const Tensor& windows, const Tensor& filters, const Optional& gradient) {
  const long batch = windows.size(0), frames = windows.size(1), depth = windows.size(2), channels = filters.size(2);
  const Dense x(windows, {batch, frames, depth}), w(filters, {batch, depth, channels});
  const WindowProduct product{batch, frames, depth, channels, x, w};
  const Tensor out = empty({batch, gradient ? depth : frames, channels});
  if (!gradient) {
    windowGelu(product, floats(out));
    return out;
  }

  const Rows parts{divideUp(frames, WINDOW_ROWS), depth * channels};
  const Tensor partialSums = empty({batch, parts.count, parts.width});
  windowGeluBackward(product, Dense(gradient, {batch, frames, channels}), floats(partialSums));
  for (long b = 0; b < batch; b++) {
    sumRows(parts, floats(partialSums) + b * parts.count * parts.width, nullptr, floats(out) + b * parts.width);
  }
  return out;
}

// With a gradient, it gives x's, and the weight's and the bias's joined.
std::tuple<Tensor, Tensor> layerNormOp(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon,
                                       bool thenGelu, const Optional& gradient) {
  const Rows rows = rowsOf(x);
  const Dense gains(weight, {rows.width}), shifts(bias, {rows.width});
  const Norm norm{gains, shifts, float(epsilon), thenGelu};
  const Tensor out = empty(x.sizes());
  if (!gradient) {
    layerNorm(rows, Dense(x), norm, floats(out));
    return {out, Tensor()};
  }

  const Tensor partialSums = empty({divideUp(rows.count, NORM_ROWS), 2 * rows.width});
  layerNormBackward(rows, Dense(x), norm, Dense(gradient, x.sizes()), floats(out), floats(partialSums));
  return {out, sumRowsOp(partialSums, {})};
}

// x [batch, frames, 2·channels] → [batch, frames, channels]. With a gradient, it gives x's and the weight's.
std::tuple<Tensor, Tensor> gatedConvOp(const Tensor& x, const Tensor& weight, int64_t before,
                                       const Optional& gradient) {
  const long batch = x.size(0), frames = x.size(1), channels = weight.size(0), kernel = weight.size(-1);
  TORCH_CHECK(before >= 0 && before < kernel, "A kernel of ", kernel, " cannot start ", before, " frames early.");
  const Dense input(x, {batch, frames, 2 * channels}), taps(weight, {channels, 1, kernel});
  const GatedConv conv{batch, frames, channels, kernel, before, input, taps};
  const Tensor out = empty({batch, frames, gradient ? 2 * channels : channels});
  if (!gradient) {
    gatedConv(conv, floats(out));
    return {out, Tensor()};
  }

  const Tensor partialSums = empty({batch, channels * kernel}), ofWeight = empty(weight.sizes());
  gatedConvBackward(conv, Dense(gradient, {batch, frames, channels}), floats(out), floats(partialSums));
  sumRows({batch, channels * kernel}, floats(partialSums), nullptr, floats(ofWeight));
  return {out, ofWeight};
}

// x [batch, any] → [batch, samples]
Tensor resampleOp(const Tensor& x, const Tensor& speeds, const Tensor& filter, int64_t samples) {
  const Rows rows = rowsOf(x);
  const long phases = filter.size(-1);
  TORCH_CHECK(rows.width >= 4 && phases > 0 && (phases & (phases - 1)) == 0, "Expected 4 samples, and 2ⁿ phases.");
  const Tensor out = empty({rows.count, samples});
  const Tensor steps = speeds.to(at::kDouble).contiguous().view({rows.count});
  resample(rows, Dense(x), steps.data_ptr<double>(), Dense(filter, {4, phases}), phases, samples, floats(out));
  return out;
}

// qkv [batch, frames, 3·width], with cosines and sines [frames, pairs]
Tensor rotateOp(const Tensor& qkv, const Tensor& cosines, const Tensor& sines, double direction) {
  const long batch = qkv.size(0), frames = qkv.size(1), pairs = cosines.size(1), heads = qkv.size(2) / (6 * pairs);
  const Dense x(qkv, {batch, frames, 6 * heads * pairs}), cos(cosines, {frames, pairs}), sin(sines, {frames, pairs});
  const Tensor out = empty(qkv.sizes());
  rotate({batch, frames, heads, pairs, cos, sin, float(direction)}, x, floats(out));
  return out;
}

// qkv [batch, frames, 3·width] → [batch, frames, width]. With a gradient, it gives qkv's.
Tensor attentionOp(const Tensor& qkv, int64_t heads, at::IntArrayRef keys, double rate, int64_t seed,
                   const Optional& gradient, const Optional& key, bool inInt16) {
  const long batch = qkv.size(0), frames = qkv.size(1), width = qkv.size(2) / 3;
  TORCH_CHECK(heads > 0 && width % heads == 0, "A width of ", width, " cannot be split among ", heads, " heads.");
  const bool fit = std::all_of(keys.begin(), keys.end(), [=](long count) { return count >= 0 && count <= frames; });
  TORCH_CHECK(fit && long(keys.size()) == batch, "The lengths ", keys, " do not fit the shape ", qkv.sizes(), ".");
  const Dense x(qkv, {batch, frames, 3 * width});
  const Attention attention{batch, frames, heads, width / heads, x, keys.data(), dropoutOf(rate, seed, key), inInt16};
  const Tensor out = empty({batch, frames, gradient ? 3 * width : width});
  if (gradient) attendBackward(attention, Dense(gradient, {batch, frames, width}), floats(out));
  else attend(attention, floats(out));
  return out;
}

}  // namespace

TORCH_LIBRARY(hubert, m) {
  m.def("product(Tensor(a!) out, Tensor a, Tensor b, Tensor? bias, bool accumulate, bool in_int16=False) -> ()", productOp);
  m.def("symmetric_product(Tensor a, Tensor b, bool in_int16, Tensor? addend, float[] factors) -> Tensor",
        symmetricProductOp);
  m.def("transpose(Tensor x) -> Tensor", transposeOp);
  m.def("gelu(Tensor x, Tensor? gradient) -> Tensor", geluOp);
  m.def("dropout(Tensor x, float rate, int seed, Tensor? addend, Tensor? key) -> Tensor", dropoutOp);
  m.def("sum_rows(Tensor x, Tensor? factors) -> Tensor", sumRowsOp);
  m.def("window_gelu(Tensor windows, Tensor filters, Tensor? gradient) -> Tensor", windowGeluOp);
  m.def("layer_norm(Tensor x, Tensor weight, Tensor bias, float epsilon, bool then_gelu, Tensor? gradient)"
        " -> (Tensor, Tensor)", layerNormOp);
  m.def("gated_conv(Tensor x, Tensor weight, int before, Tensor? gradient) -> (Tensor, Tensor)", gatedConvOp);
  m.def("attention(Tensor qkv, int heads, int[] keys, float rate, int seed, Tensor? gradient, Tensor? key,"
        " bool in_int16=False) -> Tensor", attentionOp);
  m.def("rotate(Tensor qkv, Tensor cosines, Tensor sines, float direction) -> Tensor", rotateOp);
  m.def("resample(Tensor x, Tensor speeds, Tensor filter, int samples) -> Tensor", resampleOp);
}

}  // namespace hubert
