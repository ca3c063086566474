// What the CUDA set asks of cuBLAS and of libtorch's attention, in few calls: a card waits while the host makes views.
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/baddbmm.h>
#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>
#include <torch/library.h>

namespace hubert {
namespace {

using at::Tensor;
// Views made under this are plain tensors, which autograd knows nothing of.
using Untracked = at::AutoDispatchBelowADInplaceOrView;

// sum [M, N] += aᵀ·b, for a [..., M] and b [..., N]. The sum is float32 even if they are not, which only cuBLAS offers.
// As a batch of one, because addmm's form of this has refused a float32 addend in some releases.
void addProduct(const Tensor& sum, const Tensor& a, const Tensor& b) {
  const Untracked untracked;
  Tensor out = sum.unsqueeze(0);
  const int64_t rows = a.numel() / a.size(-1);
  const Tensor left = a.reshape({1, rows, a.size(-1)}).transpose(1, 2), right = b.reshape({1, rows, b.size(-1)});
  if (sum.is_cuda()) at::baddbmm_out(out, out, left, right, at::kFloat);
  else if (!sum.is_meta()) out.baddbmm_(left.to(at::kFloat), right.to(at::kFloat));
}

// [B, T, 3·D] → Q, K and V, each [B, heads, T, D / heads], as leaves of autograd.
std::vector<Tensor> splitHeads(const Tensor& projected, int64_t heads) {
  const Untracked untracked;
  auto parts = projected.view({projected.size(0), projected.size(1), 3, heads, -1}).permute({2, 0, 3, 1, 4}).unbind();
  for (auto& part : parts) part.set_requires_grad(true);
  return parts;
}

// [B, heads, T, D / heads] → [B, T, D], outside autograd.
Tensor joinHeads(const Tensor& context) {
  const Untracked untracked;
  return context.transpose(1, 2).reshape({context.size(0), context.size(2), -1});
}

// From the gradient of joinHeads(context) to those of the leaves, each [B, T, heads, D / heads].
std::vector<Tensor> attentionBackward(const Tensor& context, const Tensor& gradient, at::TensorList leaves) {
  const at::NoGradGuard unrecorded;
  const Tensor dy = gradient.reshape({context.size(0), context.size(2), context.size(1), -1}).transpose(1, 2);
  // A fused attention is one node, which needs no engine to run it.
  const auto& node = context.grad_fn();
  bool isOneNode = node->num_inputs() == 1 && node->num_outputs() >= leaves.size();
  for (size_t i = 0; isOneNode && i < leaves.size(); i++) {
    isOneNode = node->next_edge(i) == torch::autograd::impl::gradient_edge(leaves[i]);
  }
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  auto found = isOneNode ? (*node)({dy}) : torch::autograd::grad({context}, leaves.vec(), {dy});
  found.resize(leaves.size());
  for (auto& part : found) part = part.transpose(1, 2);
  return found;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(hubert_cuda, m) {
  m.def("add_product(Tensor(a!) sum, Tensor a, Tensor b) -> ()");
  m.def("split_heads(Tensor projected, int heads) -> Tensor[]", splitHeads);
  m.def("join_heads(Tensor context) -> Tensor", joinHeads);
  m.def("attention_backward(Tensor context, Tensor gradient, Tensor[] leaves) -> Tensor[]", attentionBackward);
}

// Below autograd, as the launches are.
TORCH_LIBRARY_IMPL(hubert_cuda, CompositeExplicitAutograd, m) { m.impl("add_product", addProduct); }
TORCH_LIBRARY_IMPL(hubert_cuda, Autograd, m) { m.impl("add_product", torch::CppFunction::makeFallthrough()); }

}  // namespace hubert
