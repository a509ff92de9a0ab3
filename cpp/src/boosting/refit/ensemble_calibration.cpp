#include "boosting/refit/ensemble_calibration.hpp"

#include "boosting/auto_config/entity_effects.hpp"
#include "boosting/intervals/interval_fitting.hpp"
#include "boosting/refit/configuration.hpp"
#include "boosting/refit/ensemble_run.hpp"
#include "boosting/validation/validation_split.hpp"

namespace hornbeam {

bool needs_calibration(const BoostingParams& params, const TrainingData& data) {
  return supports_intervals(params, data) || estimates_quantiles(params.loss);
}

void CalibrationFolds::add_fold(Examples examples, std::vector<double> scores) {
  examples.table = table_;  // The features of a task's examples do not outlive the task.
  folds_.push_back({&examples_.emplace_back(std::move(examples)), std::move(scores)});
}

void CalibrationFolds::add_fold(const EnsembleRun& ensemble) {
  add_fold(*ensemble.get_first_task().validation, ensemble.average_validation_scores());
}

void CalibrationFolds::train_remaining_folds(const ValidationSetup& setup,
                                             const BoostingParams& params,
                                             const BoostingConfiguration& configuration,
                                             const BoostingControl& control, Executor& executor) {
  while (static_cast<std::int64_t>(folds_.size()) < configuration.calibration_folds) {
    EnsembleRun ensemble;
    try {
      for (const MemberConfiguration& member : configuration.members) {
        ensemble.add_member(
            setup.data(),
            make_calibration_config(setup, params, configuration, member, folds_.size()),
            member.weight, control, executor);
      }
    } catch (const ValidationSplitError&) {
      return;
    }
    for (std::size_t step = 1; step <= ensemble.count_steps(); ++step)
      ensemble.train_to_step(step, executor);
    add_fold(ensemble);
  }
}

void finalize_ensemble(const ValidationSetup& setup, const BoostingParams& params,
                       const CalibrationFolds& calibration, BoostingResult& result,
                       Executor& executor) {
  if (const std::optional<std::uint32_t> id_column = result.configuration.entity_id_column)
    add_entity_effects(setup.data(), params, *id_column, result, executor);
  Model& model = result.model;
  // With these base scores, the model's scores are comparable to those of the folds.
  std::vector<double> uncorrected_base_scores = model.base_scores;
  if (result.configuration.match_totals) match_observed_totals(setup.examples(), model, executor);
  std::vector<ValidationScores> folds = calibration.folds();
  if (folds.empty()) return;
  if (estimates_quantiles(params.loss)) calibrate_quantiles(folds, *result.params.quantile, model);
  if (estimates_std(params.loss))
    uncorrected_base_scores[1] += calibrate_std(folds, model, executor);
  if (!supports_intervals(params, setup.data())) return;
  for (ValidationScores& fold : folds) {
    for (std::size_t i = 0; i < fold.scores.size(); ++i) {
      const std::size_t output = i / fold.examples->size();
      fold.scores[i] += model.base_scores[output] - uncorrected_base_scores[output];
    }
  }
  const bool has_random_folds =
      !calibration.table().groups && params.validation_split != ValidationSplit::kLast;
  const double omitted_fraction =
      calibration.is_refitted() && has_random_folds ? result.configuration.calibration_fraction : 0;
  fit_intervals({folds, calibration.table(), omitted_fraction}, params.random_state, model,
                executor);
}

}  // namespace hornbeam
