// The kernels of log loss: the first set is for targets from 0 to 1, and the second is for a
// softmax.
#include "objective/loss_kernels.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL void compute_binary_derivatives(LossBlock block, LossSettings,
                                                float* __restrict gradients,
                                                float* __restrict hessians) {
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const auto [positive, negative] = sigmoid(static_cast<float>(block.scores[i]));
    const auto target = static_cast<float>(block.targets[i]);
    // Equals `positive - target`, which would lose its precision when both are near 1.
    gradients[i] = (1 - target) * positive - target * negative;
    hessians[i] = positive * negative;
  }
}

HORNBEAM_KERNEL void compute_binary_losses(LossBlock block, LossSettings, double* losses) {
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const double magnitude = __builtin_fabs(block.scores[i]);
    const double opposite_fraction = block.scores[i] > 0 ? 1 - block.targets[i] : block.targets[i];
    losses[i] = opposite_fraction * magnitude + portable_log(1 + unchecked_exp(-magnitude));
  }
}

void find_max_scores(const LossBlock& block, double* __restrict max_scores) {
  for (std::size_t i = 0; i < block.n_rows; ++i) max_scores[i] = block.scores[i];
  for (std::size_t k = 1; k < block.n_outputs; ++k) {
    const double* scores = block.scores + k * block.stride;
    for (std::size_t i = 0; i < block.n_rows; ++i)
      max_scores[i] = scores[i] > max_scores[i] ? scores[i] : max_scores[i];
  }
}

HORNBEAM_KERNEL void compute_softmax_derivatives(LossBlock block, LossSettings,
                                                 float* __restrict gradients,
                                                 float* __restrict hessians) {
  double max_scores[kLossBlockRows];
  float exp_sums[kLossBlockRows] = {};
  find_max_scores(block, max_scores);
  for (std::size_t k = 0; k < block.n_outputs; ++k) {
    for (std::size_t i = 0, index = k * block.stride; i < block.n_rows; ++i, ++index) {
      gradients[index] = unchecked_exp(static_cast<float>(block.scores[index] - max_scores[i]));
      exp_sums[i] += gradients[index];
    }
  }
  // Friedman's factor K / (K - 1) corrects for updating K scores of which only the differences
  // matter.
  const float hessian_factor =
      static_cast<float>(block.n_outputs) / static_cast<float>(block.n_outputs - 1);
  for (std::size_t k = 0; k < block.n_outputs; ++k) {
    for (std::size_t i = 0, index = k * block.stride; i < block.n_rows; ++i, ++index) {
      const float probability = gradients[index] / exp_sums[i];
      const bool is_true_class = static_cast<float>(block.targets[i]) == static_cast<float>(k);
      gradients[index] = is_true_class ? probability - 1 : probability;
      hessians[index] = hessian_factor * probability * (1 - probability);
    }
  }
}

HORNBEAM_KERNEL void compute_softmax_losses(LossBlock block, LossSettings,
                                            double* __restrict losses) {
  double max_scores[kLossBlockRows];
  double exp_sums[kLossBlockRows] = {};
  find_max_scores(block, max_scores);
  for (std::size_t k = 0; k < block.n_outputs; ++k) {
    const double* scores = block.scores + k * block.stride;
    for (std::size_t i = 0; i < block.n_rows; ++i)
      exp_sums[i] += unchecked_exp(scores[i] - max_scores[i]);
  }
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const auto true_class = static_cast<std::size_t>(block.targets[i]);
    losses[i] =
        portable_log(exp_sums[i]) + (max_scores[i] - block.scores[true_class * block.stride + i]);
  }
}

}  // namespace

template <>
template <>
auto LossKernelSet<BoostingLoss::kLogLoss>::create<HORNBEAM_SIMD_LEVEL>() -> LossKernelSet {
  return {{{compute_binary_derivatives, compute_binary_losses},
           {compute_softmax_derivatives, compute_softmax_losses}}};
}

}  // namespace hornbeam
