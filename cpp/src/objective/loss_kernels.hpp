// The SIMD kernels of pointwise losses. A loss is pointwise if the loss of a row depends only on
// that row's scores and targets. Its kernels process one block of rows at a time.
#pragma once

#include <cstddef>

#include "hornbeam/loss.hpp"
#include "simd/dispatch.hpp"

namespace hornbeam {

constexpr std::size_t kLossBlockRows = 1024;
/// The constant term of the normal distribution's negative log density.
constexpr double kHalfLogTwoPi = 0.91893853320467274178;

/// At most `kLossBlockRows` rows. Output `k` of row `i` is at index `k * stride + i`, in both the
/// scores and the derivatives.
struct LossBlock {
  const double* targets;
  const double* last_targets;  ///< The upper bounds of censored times; otherwise `targets`.
  const double* scores;
  std::size_t n_rows;
  std::size_t n_outputs;
  std::size_t stride;
};

/// The constants that the kernels of one output receive.
struct LossSettings {
  /// The magnitude of a typical gradient or target. Derivatives are expressed in this unit, which
  /// keeps them within the range of a float.
  double unit = 1;
  double parameter = 0;  ///< Specific to the loss, such as a quantile level.
};

struct LossKernels {
  void (*compute_derivatives)(LossBlock, LossSettings, float* gradients, float* hessians);
  void (*compute_losses)(LossBlock, LossSettings, double* losses);
};

/// The `*.simd.cpp` file of a loss defines its specialization of `create`.
template <BoostingLoss kLoss>
struct LossKernelSet {
  LossKernels variants[3];  ///< Most losses have only one.

  template <SimdLevel>
  static LossKernelSet create();
};

template <BoostingLoss kLoss>
const LossKernels& get_loss_kernels(std::size_t variant = 0) {
  return get_kernels<LossKernelSet<kLoss>>().variants[variant];
}

}  // namespace hornbeam
