// User-defined losses and metrics for gradient boosting. They are called on the training thread,
// and may throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace hornbeam {

/// The training or validation rows of positive weight, with their current scores. Value `k` of row
/// `i` is at index `k * n_rows + i`.
struct ScoredRows {
  std::size_t n_rows = 0;
  std::size_t n_targets = 1;
  std::size_t n_outputs = 1;
  const double* targets = nullptr;  ///< Numeric targets, or class indices.
  /// A loss receives raw scores. A metric receives predictions; for binary classification, that is
  /// the probability of the second class.
  const double* scores = nullptr;
  const double* weights = nullptr;        ///< Null if all weights are 1.
  const std::uint32_t* groups = nullptr;  ///< Group indices from 0, or null without groups.
};

/// Writes the first and second derivatives of the loss with respect to each score. The library
/// multiplies them by the sample weights.
using CustomLoss = std::function<void(const ScoredRows&, double* gradients, double* hessians)>;

/// A custom metric if `evaluate` is set, and otherwise the built-in metric called `name`.
struct Metric {
  std::string name;
  std::function<double(const ScoredRows&)> evaluate = {};
  bool greater_is_better = false;  ///< Ignored for a built-in metric.
};

}  // namespace hornbeam
