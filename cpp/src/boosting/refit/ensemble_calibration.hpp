// The last stages of training an ensemble, which the search and a refit share: entity effects, the
// correction of the base scores, and prediction intervals.
#pragma once

#include <deque>

#include "boosting/auto_config/calibration.hpp"
#include "boosting/validation/validation_setup.hpp"

namespace hornbeam {

class EnsembleRun;

/// Returns whether a model with these parameters is calibrated on held-out rows.
bool needs_calibration(const BoostingParams& params, const TrainingData& data);

/// Returns whether `BoostingConfiguration::match_totals` applies to `model`.
inline bool predicts_log_means(const Model& model) {
  return model.link == Link::kExp && model.prediction_type == PredictionType::kTargets;
}

/// The held-out scores of an ensemble.
class CalibrationFolds {
 public:
  /// The rows of all folds are rows of `table`. `is_refitted` is true if the final members were
  /// trained on those rows too.
  CalibrationFolds(const LabelledTable& table, bool is_refitted)
      : table_(table), is_refitted_(is_refitted) {}
  CalibrationFolds(const CalibrationFolds&) = delete;

  void add_fold(Examples examples, std::vector<double> scores);
  void add_fold(const EnsembleRun& ensemble);
  /// Trains the members of `configuration` on each of its calibration folds that has not been added
  /// yet. It stops at a fold that the table is too small for.
  void train_remaining_folds(const ValidationSetup& setup, const BoostingParams& params,
                             const BoostingConfiguration& configuration,
                             const BoostingControl& control, Executor& executor);

  const LabelledTable& table() const { return table_; }
  bool is_refitted() const { return is_refitted_; }
  const std::vector<ValidationScores>& folds() const { return folds_; }

 private:
  LabelledTable table_;
  bool is_refitted_;
  std::deque<Examples> examples_;  // `folds_` points to them.
  std::vector<ValidationScores> folds_;
};

/// Completes `result.model` as `result.configuration` specifies.
void finalize_ensemble(const ValidationSetup& setup, const BoostingParams& params,
                       const CalibrationFolds& calibration, BoostingResult& result,
                       Executor& executor);

}  // namespace hornbeam
