// The kernels of the Huber loss. `parameter` is delta.
#include "objective/loss_kernels.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL void compute_derivatives(LossBlock block, LossSettings settings,
                                         float* __restrict gradients, float*) {
  const double delta = settings.parameter;
  const double inverse_unit = 1 / settings.unit;
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const double error = block.scores[i] - block.targets[i];
    const double clipped_error = error > delta ? delta : error < -delta ? -delta : error;
    gradients[i] = static_cast<float>(clipped_error * inverse_unit);
  }
}

HORNBEAM_KERNEL void compute_losses(LossBlock block, LossSettings settings,
                                    double* __restrict losses) {
  const double delta = settings.parameter;
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const double error = __builtin_fabs(block.scores[i] - block.targets[i]);
    losses[i] = error > delta ? delta * (error - delta / 2) : error * error / 2;
  }
}

}  // namespace

template <>
template <>
auto LossKernelSet<BoostingLoss::kHuber>::create<HORNBEAM_SIMD_LEVEL>() -> LossKernelSet {
  return {{{compute_derivatives, compute_losses}}};
}

}  // namespace hornbeam
