// Collects the held-out rows on which prediction intervals are fitted. The sample is the same on
// every worker, and for any number of workers.
#pragma once

#include "boosting/auto_config/calibration.hpp"

namespace hornbeam {

struct HeldOutRows {
  const std::vector<ValidationScores>& folds;
  const LabelledTable& table;  ///< The rows of `folds` are rows of this table.
  /// The fraction of the final model's training rows that the model of each fold lacked. It is 0
  /// unless those are independent random rows.
  double omitted_fraction;
};

/// A feature of the model that is also an input of the scale models.
struct ScaleFeature {
  std::uint32_t index;
  bool is_categorical;
  /// The thresholds of the model's splits on a numeric feature, in ascending order. Workers keep
  /// only binned values, which are exact with respect to these thresholds and no others.
  std::vector<double> edges = {};
  /// For each row, its category index, or the number of `edges` below its value, or NaN.
  std::vector<double> codes = {};
};

/// Every innermost vector has one element for each sampled row.
struct IntervalSample {
  std::vector<ScaleFeature> features;
  std::vector<std::vector<double>> scores;       ///< The raw scores, by output.
  std::vector<std::vector<double>> predictions;  ///< By target.
  std::vector<std::vector<double>> targets;      ///< By target.
  /// By target, the final model's predictions. Empty if `omitted_fraction` is 0.
  std::vector<std::vector<double>> training_predictions;
  std::vector<double> weights;
  std::vector<std::uint64_t> group_keys;  ///< Equal for rows that are not independent.
};

/// In distributed training this is a collective call.
IntervalSample gather_interval_sample(const HeldOutRows& held_out, const Model& model,
                                      Executor& executor);

}  // namespace hornbeam
