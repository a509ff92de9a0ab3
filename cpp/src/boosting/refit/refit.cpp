#include "boosting/refit/refit.hpp"

#include "boosting/auto_config/entity_effects.hpp"
#include "boosting/refit/configuration.hpp"
#include "boosting/refit/ensemble_calibration.hpp"
#include "boosting/refit/ensemble_run.hpp"

namespace hornbeam {
namespace {

/// Weights that already sum to 1, up to rounding, keep their bits.
void normalize_member_weights(BoostingConfiguration& configuration) {
  double total = 0;
  for (const MemberConfiguration& member : configuration.members) total += member.weight;
  if (std::abs(total - 1) < 1e-12) return;
  for (MemberConfiguration& member : configuration.members) member.weight /= total;
}

/// As in the search on a large table, the runs of a small calibration fold can be the final
/// members.
bool can_keep_calibration_runs(const BoostingConfiguration& configuration,
                               const BoostingParams& params) {
  const auto has_same_schedule = [&](const MemberConfiguration& member) {
    const BoostingParams& source = member.params.learning_rate ? member.params : params;
    return member.params.n_estimators == member.calibration_rounds &&
           source.learning_rate == member.calibration_learning_rate;
  };
  return configuration.calibration_folds == 1 &&
         configuration.calibration_fraction <= kNegligibleFraction &&
         params.validation_split != ValidationSplit::kLast &&
         std::all_of(configuration.members.begin(), configuration.members.end(), has_same_schedule);
}

/// Returns false if the progress callback or the time limit asked to stop.
bool train_with_progress(EnsembleRun& ensemble, const BoostingControl& control,
                         const Stopwatch& stopwatch, Executor& executor) {
  const std::vector<MetricHistory> no_history;
  const std::size_t step_count = ensemble.count_steps();
  for (std::size_t step = 1; step <= step_count; ++step) {
    ensemble.train_to_step(step, executor);
    const Progress progress{step, step_count, stopwatch.elapsed_seconds(), no_history, {}};
    if ((control.on_round && control.on_round(progress)) ||
        is_time_limit_reached(control, progress.seconds, ensemble.get_first_task()))
      return false;
  }
  return true;
}

}  // namespace

BoostingResult train_configured_ensemble(const ValidationSetup& setup,
                                         const BoostingParams& user_params, BoostingControl control,
                                         Executor& executor) {
  const Stopwatch stopwatch;
  BoostingConfiguration configuration = *control.configuration;
  check_configuration(setup, user_params, configuration);
  normalize_member_weights(configuration);
  const BoostingParams params =
      declare_entity_id_categorical(user_params, configuration.entity_id_column);
  BinCache local_cache;
  if (!control.cache) control.cache = &local_cache;

  const bool keeps_calibration_runs = can_keep_calibration_runs(configuration, params) &&
                                      setup.dependence().source != GroupSource::kTimeBlocks;
  CalibrationFolds calibration(setup.data().training, !keeps_calibration_runs);
  BoostingResult result;
  bool is_complete = false;
  {
    EnsembleRun ensemble;  // Freed before the calibration folds are trained.
    for (const MemberConfiguration& member : configuration.members) {
      ensemble.add_member(setup.data(),
                          keeps_calibration_runs
                              ? make_calibration_config(setup, params, configuration, member, 0)
                              : make_member_config(setup, params, configuration, member),
                          member.weight, control, executor);
    }
    const Model& empty_model = ensemble.get_first_task().model;
    require(!configuration.match_totals || predicts_log_means(empty_model),
            "configuration: match_totals needs a regression loss with a log link; set it to False");
    is_complete = train_with_progress(ensemble, control, stopwatch, executor);
    const std::vector<WeightedRun> runs = ensemble.get_weighted_runs();
    result = runs[0].run->make_summary();
    merge_runs(runs, result);
    if (keeps_calibration_runs) calibration.add_fold(ensemble);
  }
  if (is_complete)
    calibration.train_remaining_folds(setup, params, configuration, control, executor);
  result.configuration = std::move(configuration);
  finalize_ensemble(setup, params, calibration, result, executor);
  return result;
}

}  // namespace hornbeam
