// The kernels of the normal negative log likelihood, log(std) + z² / 2 + log(2π) / 2, where z is
// the residual divided by the standard deviation. `parameter` is the minimum standard deviation.
//
// The mean follows the natural gradient, as in NGBoost, which is the gradient of squared error. The
// ordinary gradient would neglect the rows whose standard deviation is large.
#include "objective/loss_kernels.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL void compute_derivatives(LossBlock block, LossSettings settings,
                                         float* __restrict gradients, float* __restrict hessians) {
  // Keeps one outlier from using up the range of the quantized gradients.
  constexpr double kMaxSquaredZ = 1e6;
  const double inverse_unit = 1 / settings.unit;
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    gradients[i] = static_cast<float>((block.scores[i] - block.targets[i]) * inverse_unit);
    hessians[i] = 1;
  }
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const double inverse_std = portable_exp(-block.scores[block.stride + i]);
    const double z = (block.scores[i] - block.targets[i]) * inverse_std;
    const double min_z = settings.parameter * inverse_std;
    const double unclipped = z * z + min_z * min_z;
    const double squared_z = unclipped < kMaxSquaredZ ? unclipped : kMaxSquaredZ;
    gradients[block.stride + i] = static_cast<float>(1 - squared_z);
    // The mean of the Fisher information, 2, and the second derivative, 2z². Either alone can give
    // an unbounded step, whereas this gives the hyperbolic tangent of a leaf's optimal step.
    hessians[block.stride + i] = static_cast<float>(1 + squared_z);
  }
}

HORNBEAM_KERNEL void compute_losses(LossBlock block, LossSettings, double* __restrict losses) {
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const double log_std = block.scores[block.stride + i];
    const double z = (block.scores[i] - block.targets[i]) * portable_exp(-log_std);
    losses[i] = log_std + z * z / 2 + kHalfLogTwoPi;
  }
}

}  // namespace

template <>
template <>
auto LossKernelSet<BoostingLoss::kNormal>::create<HORNBEAM_SIMD_LEVEL>() -> LossKernelSet {
  return {{{compute_derivatives, compute_losses}}};
}

}  // namespace hornbeam
