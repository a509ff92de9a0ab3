// The kernels of the accelerated failure time loss, with one variant for each `AftDistribution`.
// The loss is the negative log density of an observed time, or the negative log probability of the
// interval between its bounds. `parameter` is the scale, which is also the unit of the derivatives.
#include <cmath>

#include "objective/loss_kernels.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// A standardized distribution evaluated at one point.
struct DistributionValues {
  double log_density;
  double slope;      ///< The first derivative of `-log_density`.
  double curvature;  ///< The second derivative of `-log_density`.
  double log_cdf;
  double log_survival;
};

/// Returns log(1 - e^x) for x <= 0, and stays accurate near 0.
inline double compute_log_complement(double x) {
  const double complement = x > -1e-5 ? -x * (1 + x / 2) : 1 - unchecked_exp(x);
  return portable_log(complement > 1e-300 ? complement : 1e-300);
}

template <AftDistribution kDistribution>
DistributionValues evaluate_distribution(double z) {
  const double abs_z = __builtin_fabs(z);
  if constexpr (kDistribution == AftDistribution::kNormal) {
    // A Chebyshev fit of (|z| + 3) times the Mills ratio, accurate to 1e-10.
    constexpr double kMillsCoefficients[] = {
        1.337793946732e-06,  5.951216735411e-06, -2.7573519219e-06,  -4.567880205286e-05,
        -3.792733531327e-05, 0.0001920504384145, 0.0003891160191571, -0.0006405085765238,
        -0.002622023129787,  0.002575116479188,  0.01747783324319,   -0.02622643355502,
        -0.1184708381697,    0.5765689165109,    -1.276705947025,    1.827541792292};
    const double reciprocal = 1 / (abs_z + 3);
    const double t = (abs_z - 3) * reciprocal;
    double polynomial = 0;
#pragma GCC unroll 16
    for (const double coefficient : kMillsCoefficients) polynomial = polynomial * t + coefficient;
    const double log_density = -z * z / 2 - kHalfLogTwoPi;
    const double log_tail = log_density + portable_log(polynomial * reciprocal);
    const double log_body = compute_log_complement(log_tail);
    return {log_density, z, 1, z < 0 ? log_tail : log_body, z < 0 ? log_body : log_tail};
  } else if constexpr (kDistribution == AftDistribution::kLogistic) {
    const auto [cdf, survival] = sigmoid(z);
    const double log_body = portable_log(z < 0 ? survival : cdf);
    const double log_tail = log_body - abs_z;
    return {log_tail + log_body, cdf - survival, 2 * cdf * survival, z < 0 ? log_tail : log_body,
            z < 0 ? log_body : log_tail};
  } else {
    const double hazard = portable_exp(z);
    return {z - hazard, hazard - 1, hazard, z < -30 ? z : compute_log_complement(-hazard), -hazard};
  }
}

struct RowTerms {
  double loss, gradient, hessian;
};

/// A lower bound more than `max_z` scales above the score is clipped to that distance. Without
/// `kHasIntervals`, each row has only one distinct finite bound, which halves the work.
template <AftDistribution kDistribution, bool kHasIntervals>
RowTerms compute_row_terms(double lower, double upper, double score, double scale, double max_z) {
  const bool has_lower = lower > 0;
  const bool has_upper = upper < HUGE_VAL;
  const double log_lower = portable_log(has_lower ? lower : has_upper ? upper : 1);
  const double inverse_scale = 1 / scale;
  const double z_lower = (log_lower - score) * inverse_scale;
  const double z_upper =
      kHasIntervals ? (portable_log(has_upper ? upper : 1) - score) * inverse_scale : z_lower;
  const double excess = (has_lower & (z_lower > max_z)) ? z_lower - max_z : 0;
  const DistributionValues at_lower = evaluate_distribution<kDistribution>(z_lower - excess);
  const DistributionValues at_upper =
      kHasIntervals ? evaluate_distribution<kDistribution>(z_upper - excess) : at_lower;

  // The probability of the interval is computed in the smaller tail, to avoid cancellation.
  const bool uses_survival = has_lower & (!has_upper | (z_lower + z_upper > 0));
  double log_probability = uses_survival ? at_lower.log_survival : has_upper ? at_upper.log_cdf : 0;
  if constexpr (kHasIntervals) {
    const double log_excluded = uses_survival ? at_upper.log_survival : at_lower.log_cdf;
    log_probability +=
        (has_lower & has_upper) ? compute_log_complement(log_excluded - log_probability) : 0;
  }
  const double density_ratio = portable_exp(at_lower.log_density - log_probability);
  const double lower_ratio = has_lower ? density_ratio : 0;
  const double upper_ratio = !has_upper      ? 0
                             : kHasIntervals ? portable_exp(at_upper.log_density - log_probability)
                                             : density_ratio;
  const double gradient = upper_ratio - lower_ratio;
  const double hessian =
      gradient * gradient + (upper_ratio * at_upper.slope - lower_ratio * at_lower.slope);

  // For a very narrow interval, the density is more accurate than the difference of two tails.
  const bool is_exact = has_lower & has_upper & (z_upper - z_lower < 1e-5);
  return {is_exact ? portable_log(scale) + log_lower - at_lower.log_density : -log_probability,
          is_exact ? -at_lower.slope : gradient,
          is_exact      ? at_lower.curvature
          : hessian > 0 ? hessian
                        : 0};
}

/// Calls `visit(row, terms)` for each row of `block`.
template <AftDistribution kDistribution, class Visit>
void for_each_row(LossBlock block, double scale, double max_z, const Visit& visit) {
  const double* lower = block.targets;
  const double* upper = block.last_targets;
  std::size_t n_intervals = 0;
  for (std::size_t i = 0; i < block.n_rows; ++i)
    n_intervals += (lower[i] > 0) & (lower[i] < upper[i]) & (upper[i] < HUGE_VAL);
  const auto visit_rows = [&](auto has_intervals) {
    for (std::size_t i = 0; i < block.n_rows; ++i)
      visit(i, compute_row_terms<kDistribution, has_intervals>(lower[i], upper[i], block.scores[i],
                                                               scale, max_z));
  };
  n_intervals > 0 ? visit_rows(std::true_type()) : visit_rows(std::false_type());
}

template <AftDistribution kDistribution>
HORNBEAM_KERNEL void compute_derivatives(LossBlock block, LossSettings settings,
                                         float* __restrict gradients, float* __restrict hessians) {
  // Without this limit, the gradient of one outlier could exceed those of all other rows together.
  constexpr double kMaxZ = kDistribution == AftDistribution::kExtreme ? 4 : 1000;
  for_each_row<kDistribution>(block, settings.parameter, kMaxZ, [=](std::size_t i, RowTerms terms) {
    gradients[i] = static_cast<float>(terms.gradient);
    hessians[i] = static_cast<float>(terms.hessian);
  });
}

template <AftDistribution kDistribution>
HORNBEAM_KERNEL void compute_losses(LossBlock block, LossSettings settings,
                                    double* __restrict losses) {
  for_each_row<kDistribution>(block, settings.parameter, HUGE_VAL,
                              [=](std::size_t i, RowTerms terms) { losses[i] = terms.loss; });
}

template <AftDistribution kDistribution>
LossKernels make_kernels() {
  return {compute_derivatives<kDistribution>, compute_losses<kDistribution>};
}

}  // namespace

template <>
template <>
auto LossKernelSet<BoostingLoss::kAft>::create<HORNBEAM_SIMD_LEVEL>() -> LossKernelSet {
  return {{make_kernels<AftDistribution::kNormal>(), make_kernels<AftDistribution::kLogistic>(),
           make_kernels<AftDistribution::kExtreme>()}};
}

}  // namespace hornbeam
