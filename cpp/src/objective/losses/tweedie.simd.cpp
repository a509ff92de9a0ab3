// The kernels of the Tweedie deviance, whose score is the logarithm of the mean. `parameter` is the
// power p, from 1 to 2, and `unit` is the mean target. The derivatives are those of half the
// deviance, divided by unit^(2 - p). Below, a = p - 1 and b = 2 - p.
#include "objective/loss_kernels.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

HORNBEAM_KERNEL void compute_derivatives(LossBlock block, LossSettings settings,
                                         float* __restrict gradients, float* __restrict hessians) {
  const double inverse_unit = 1 / settings.unit;
  const double log_unit = portable_log(settings.unit);
  const auto a = static_cast<float>(settings.parameter - 1);
  const float b = 1 - a;
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const auto score = static_cast<float>(block.scores[i] - log_unit);
    const float target_term =
        static_cast<float>(block.targets[i] * inverse_unit) * portable_exp(-a * score);
    const float mean_term = portable_exp(b * score);
    gradients[i] = mean_term - target_term;
    hessians[i] = b * mean_term + a * target_term;
  }
}

HORNBEAM_KERNEL void compute_losses(LossBlock block, LossSettings settings,
                                    double* __restrict losses) {
  const double a = settings.parameter - 1;
  const double b = 1 - a;
  for (std::size_t i = 0; i < block.n_rows; ++i) {
    const double y = block.targets[i];
    const double score = block.scores[i];
    const double log_y = portable_log(y > 1e-300 ? y : 1e-300);
    const double log_ratio = log_y - score;
    // The integrals of t^-p and of t^(1 - p), from the predicted mean to y.
    const double first_integral =
        a == 0 ? log_ratio : (portable_exp(-a * score) - portable_exp(-a * log_y)) / a;
    const double y_power = y > 0 ? portable_exp(b * log_y) : 0;
    const double second_integral = b == 0 ? log_ratio : (y_power - portable_exp(b * score)) / b;
    losses[i] = 2 * (y * first_integral - second_integral);
  }
}

}  // namespace

template <>
template <>
auto LossKernelSet<BoostingLoss::kTweedie>::create<HORNBEAM_SIMD_LEVEL>() -> LossKernelSet {
  return {{{compute_derivatives, compute_losses}}};
}

}  // namespace hornbeam
