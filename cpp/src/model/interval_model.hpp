// The part of a regression model that computes prediction intervals, by split conformal prediction.
// The *scale* of a row is the typical size of its residual, which a small boosted model predicts.
// The *conformity score* of a held-out row is `abs(residual / scale - center)`. An interval holds
// the targets whose score is at most the quantile of the held-out scores at the requested coverage.
#pragma once

#include "hornbeam/model.hpp"

namespace hornbeam {

struct TargetIntervals {
  /// Its columns are `IntervalModel::features`, with category indices in place of categories,
  /// followed by the raw scores of this target.
  Model scale_model;
  double center = 0;  ///< In units of the scale. It is near 0 unless the residuals are skewed.
  /// Ascending. Element `i` is the quantile for a coverage of `(i + 1) / (size() + 1)`.
  std::vector<double> scores;
  ClipBounds bounds;  ///< The limits of the target, to which intervals are clipped.
};

struct IntervalModel {
  /// Columns or derived features, each of which is read by a split of the model's own trees.
  std::vector<std::uint32_t> features;
  /// Each target has an equal number of consecutive raw scores.
  std::vector<TargetIntervals> targets;
};

/// Throws InvalidInput unless `model.intervals`, if set, is safe to predict with. The rest of
/// `model` must be valid.
void validate_intervals(const Model& model);

}  // namespace hornbeam
