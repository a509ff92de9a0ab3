// The kernels of squared error. The gradient is that of half the loss, so the Hessian is 1.
#include "objective/loss_kernels.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL void compute_derivatives(LossBlock block, LossSettings settings, float* gradients,
                                         float*) {
  const double inverse_unit = 1 / settings.unit;
  for (std::size_t i = 0; i < block.n_rows; ++i)
    gradients[i] = static_cast<float>((block.scores[i] - block.targets[i]) * inverse_unit);
}

HORNBEAM_KERNEL void compute_losses(LossBlock block, LossSettings, double* losses) {
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const double error = block.scores[i] - block.targets[i];
    losses[i] = error * error;
  }
}

}  // namespace

template <>
template <>
auto LossKernelSet<BoostingLoss::kSquaredError>::create<HORNBEAM_SIMD_LEVEL>() -> LossKernelSet {
  return {{{compute_derivatives, compute_losses}}};
}

}  // namespace hornbeam
