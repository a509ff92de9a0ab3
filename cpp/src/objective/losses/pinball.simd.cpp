// The kernels of the pinball loss. `parameter` is the quantile level, and `unit` multiplies the
// loss, so that a level of 0.5 and a unit of 2 give the absolute error.
#include "objective/loss_kernels.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL void compute_derivatives(LossBlock block, LossSettings settings,
                                         float* __restrict gradients, float*) {
  const auto level = static_cast<float>(settings.parameter);
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    // A zero error has a zero gradient, so a split can separate such rows from both other signs.
    const double error = block.scores[i] - block.targets[i];
    gradients[i] = static_cast<float>(error > 0 ? 1 - level : error < 0 ? -level : 0.0);
  }
}

HORNBEAM_KERNEL void compute_losses(LossBlock block, LossSettings settings,
                                    double* __restrict losses) {
  const double level = settings.parameter;
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const double error = block.scores[i] - block.targets[i];
    losses[i] = settings.unit * error * (error > 0 ? 1 - level : -level);
  }
}

}  // namespace

template <>
template <>
auto LossKernelSet<BoostingLoss::kQuantile>::create<HORNBEAM_SIMD_LEVEL>() -> LossKernelSet {
  return {{{compute_derivatives, compute_losses}}};
}

}  // namespace hornbeam
