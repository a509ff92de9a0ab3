// Adjusts the base scores of an automatically configured model, to correct systematic bias in its
// predicted quantiles and means.
#pragma once

#include <vector>

#include "data/examples.hpp"

namespace hornbeam {

/// The validation rows of one fold and their raw scores, at `output * examples->size() + row`.
struct ValidationScores {
  const Examples* examples;
  std::vector<double> scores;
};

/// Shifts each output so that the fraction of validation targets below it equals its quantile
/// level. Fitted quantiles overfit the training rows, so without this correction their intervals
/// are too narrow on new rows.
void calibrate_quantiles(const std::vector<ValidationScores>& folds,
                         const std::vector<double>& levels, Model& model);

/// Scales the standard deviations of a model with `Link::kNormal` to the validation residuals. All
/// folds must have the same table, with the original columns. Returns the part of the change to the
/// log standard deviations that only makes them match those of the folds.
double calibrate_std(const std::vector<ValidationScores>& folds, Model& model, Executor& executor);

/// Scales the predictions of a model with a log link, so that their weighted sum over `examples`
/// equals that of the targets. Minimizing a gamma or Tweedie loss does not ensure this, and
/// averaging several models in log space biases the predictions downward.
void match_observed_totals(const Examples& examples, Model& model, Executor& executor);

/// Returns the raw scores of all rows of `table` in row-major order, including its offsets. Unknown
/// categories raise no error, because rows of weight 0 may contain them.
std::vector<double> predict_training_scores(Model model, const LabelledTable& table,
                                            Executor& executor);

}  // namespace hornbeam
