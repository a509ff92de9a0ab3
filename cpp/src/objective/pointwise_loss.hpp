// Applies the kernels of a pointwise loss to all the rows of a table, in parallel.
#pragma once

#include "objective/loss_functions.hpp"
#include "objective/loss_kernels.hpp"

namespace hornbeam {

/// The loss is a mean of terms, one for each element of `settings`. The outputs are divided equally
/// among the terms. If there is one target for each term, a term receives only its own target, and
/// otherwise it receives all of them.
struct PointwiseLoss {
  LossKernels kernels;
  std::vector<LossSettings> settings;
  std::size_t n_outputs;
  std::vector<double> loss_factors = {};  ///< If not empty, the multiplier of each term's loss.

  GradientFunction make_gradient_function(const Examples& examples) const;
  /// The function returns the weighted mean over the rows and terms.
  MetricFunction make_loss_function(const Examples& examples) const;
  /// Like `make_loss_function`, but divides each target's loss by its value at `base_scores`, so
  /// that the result does not depend on the units of the targets.
  MetricFunction make_relative_loss_function(const Examples& examples, const double* base_scores,
                                             Executor& executor) const;
};

}  // namespace hornbeam
