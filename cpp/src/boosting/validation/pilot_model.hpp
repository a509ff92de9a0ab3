// A pilot model is a small boosted model that is trained only to decide how the real one should be
// trained. Its validation rows are divided into batches, which are the samples of a paired t-test.
#pragma once

#include "boosting/core/training_run.hpp"

namespace hornbeam {

constexpr std::size_t kPilotBatchCount = 20;

/// Configures a small, fast model with the user's loss, which is flexible enough to exploit
/// leakage.
BoostingParams make_pilot_params(const TrainingData& data, const BoostingParams& user_params);

/// For each row of a table, its weight in the training set and in the validation set.
struct PilotSplit {
  std::vector<double> training_weights, validation_weights;
  /// The batch of each row. If it is empty, consecutive validation rows are in different batches.
  std::vector<std::uint8_t> batches = {};
};

class PilotModel {
 public:
  /// `data` and `split` must outlive this object.
  PilotModel(const TrainingData& data, const BoostingParams& params, const PilotSplit& split,
             Executor& executor);

  /// Returns the loss of each batch of validation rows at the best round.
  std::vector<double> compute_batch_losses(Executor& executor) const {
    return evaluate_scores(best_scores_, executor);
  }
  /// Returns the batch losses for each of the numeric `columns`, when its values are permuted among
  /// the validation rows.
  std::vector<std::vector<double>> compute_permuted_losses(
      const std::vector<std::uint32_t>& columns, Executor& executor) const;

 private:
  std::vector<double> evaluate_scores(const std::vector<double>& scores, Executor& executor) const;

  const TrainingData& data_;
  const PilotSplit& split_;
  const BoostingTask task_;
  TrainingRun run_;
  std::vector<double> best_scores_;
};

/// The decrease from one list of batch losses to another.
struct LossDecrease {
  LossDecrease(const std::vector<double>& before, const std::vector<double>& after);

  bool is_significant(double min_t_statistic) const {
    return mean > min_t_statistic * standard_error;
  }

  double mean = 0;
  double standard_error = 0;
  double fraction = 0;  ///< `mean` relative to the mean loss before.
};

}  // namespace hornbeam
