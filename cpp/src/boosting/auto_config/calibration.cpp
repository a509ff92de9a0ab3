#include "boosting/auto_config/calibration.hpp"

#include <algorithm>
#include <cmath>

#include "features/schema/quantized_shard.hpp"
#include "hornbeam/predictor.hpp"
#include "objective/location_estimators.hpp"
#include "objective/objective.hpp"
#include "objective/std_calibrator.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

/// Returns the validation residuals of each output, after adding `shifts` to the folds' scores.
std::vector<std::vector<WeightedValue>> compute_residuals(
    const std::vector<ValidationScores>& folds, const std::vector<double>& shifts,
    bool should_sort_outputs) {
  const FixedPointWeights to_integer_weight(*folds[0].examples);
  std::vector<std::vector<WeightedValue>> residuals(shifts.size());
  std::vector<double> predictions(shifts.size());
  for (const auto& [examples, scores] : folds) {
    for (std::size_t row = 0; row < examples->size(); ++row) {
      for (std::size_t k = 0; k < shifts.size(); ++k)
        predictions[k] = scores[k * examples->size() + row] + shifts[k];
      if (should_sort_outputs) std::sort(predictions.begin(), predictions.end());
      for (std::size_t k = 0; k < shifts.size(); ++k) {
        residuals[k].push_back({examples->target(row, should_sort_outputs ? 0 : k) - predictions[k],
                                to_integer_weight(examples->weight(row))});
      }
    }
  }
  return residuals;
}

}  // namespace

std::vector<double> predict_training_scores(Model model, const LabelledTable& table,
                                            Executor& executor) {
  model.requires_offsets = false;
  for (auto& [column, vocabulary] : model.schema.vocabularies) {
    if (vocabulary.unknown_policy == UnknownCategoryPolicy::kError)
      vocabulary.unknown_policy = UnknownCategoryPolicy::kMissing;
  }
  const Examples all_rows{table, RowSet(table.targets.n_rows())};
  const std::size_t output_count = model.n_outputs();
  std::vector<double> scores(all_rows.size() * output_count);
  Predictor(std::move(model))
      .predict(get_feature_table(table), Output::kRaw, scores.data(), executor);
  for (std::size_t i = 0; table.offsets && i < scores.size(); ++i)
    scores[i] += all_rows.offset(i / output_count, i % output_count);
  return scores;
}

void calibrate_quantiles(const std::vector<ValidationScores>& folds,
                         const std::vector<double>& levels, Model& model) {
  // Sorting couples the outputs of adjacent levels, so their shifts are found by iteration.
  const int iteration_count = levels.size() > 1 ? 3 : 1;
  std::vector<double> shifts(model.n_outputs());
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    std::vector<std::vector<WeightedValue>> residuals =
        compute_residuals(folds, shifts, model.link == Link::kAscending);
    for (std::size_t k = 0; k < shifts.size(); ++k) {
      // A new residual is below the i-th smallest of n residuals with probability i / (n + 1).
      const auto count = static_cast<double>(residuals[k].size());
      const double order_statistic =
          std::clamp(std::round(levels[k % levels.size()] * (count + 1)), 1.0, count);
      shifts[k] += compute_weighted_quantile(residuals[k].data(), residuals[k].size(),
                                             (order_statistic - 0.5) / count);
    }
  }
  for (std::size_t k = 0; k < shifts.size(); ++k) model.base_scores[k] += shifts[k];
}

double calibrate_std(const std::vector<ValidationScores>& folds, Model& model, Executor& executor) {
  const std::vector<double> model_scores =
      predict_training_scores(model, folds[0].examples->table, executor);
  WeightedMean factor, log_std_difference;
  for (const ValidationScores& fold : folds) {
    const Examples& examples = *fold.examples;
    factor.add(StdCalibrator(examples).fit_variance_factor(fold.scores.data()),
               static_cast<double>(examples.global_size()));
    // A refit has smaller training residuals than the folds do, and so smaller standard deviations.
    log_std_difference += compute_global_mean(examples, [&](WeightedMean& mean, std::size_t i) {
      mean.add(fold.scores[examples.size() + i] - model_scores[2 * examples.rows[i] + 1],
               examples.weight(i));
    });
  }
  model.base_scores[1] += portable_log(factor.value()) / 2 + log_std_difference.value();
  return log_std_difference.value();
}

void match_observed_totals(const Examples& examples, Model& model, Executor& executor) {
  struct Totals {
    double observed = 0;
    double predicted = 0;
  };
  const std::vector<double> scores = predict_training_scores(model, examples.table, executor);
  for (std::size_t k = 0; k < model.n_outputs(); ++k) {
    const auto add_row = [&](Totals& totals, std::size_t index) {
      const double score = scores[examples.rows[index] * model.n_outputs() + k];
      totals.observed += examples.weight(index) * examples.target(index, k);
      totals.predicted += examples.weight(index) * portable_exp(score);
    };
    const Totals totals =
        examples.distribution.reduce_in_global_order(examples.size(), Totals(), add_row);
    const double ratio = totals.observed / totals.predicted;
    if (std::isnormal(ratio)) model.base_scores[k] += portable_log(ratio);
  }
}

}  // namespace hornbeam
