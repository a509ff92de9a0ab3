// Calibrates the standard deviations of `loss="normal"` on held-out rows. They are fitted to the
// training residuals, which shrink faster than those of new rows, so they need a common factor.
#pragma once

#include "objective/objective.hpp"

namespace hornbeam {

/// `scores` holds the mean of each example, followed by each logarithm of the standard deviation.
class StdCalibrator {
 public:
  explicit StdCalibrator(const Examples& examples)
      : examples_(examples), to_fixed_point_(examples) {}

  /// Returns the factor for the predicted variances that maximizes the likelihood, except that the
  /// influence of one outlier is limited. It is the same for any number of workers.
  double fit_variance_factor(const double* scores) const;

  /// Returns the mean negative log likelihood after that factor is applied.
  double compute_calibrated_loss(const double* scores) const;

 private:
  const Examples& examples_;
  FixedPointWeights to_fixed_point_;
};

}  // namespace hornbeam
