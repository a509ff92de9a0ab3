#include "boosting/auto_config/portfolio_search.hpp"

#include "boosting/auto_config/calibration.hpp"
#include "boosting/auto_config/entity_effects.hpp"
#include "boosting/auto_config/model_averaging.hpp"
#include "boosting/auto_config/trial.hpp"
#include "boosting/intervals/interval_fitting.hpp"
#include "boosting/refit/configuration.hpp"
#include "boosting/refit/ensemble_calibration.hpp"
#include "boosting/refit/ensemble_run.hpp"
#include "boosting/validation/validation_split.hpp"

namespace hornbeam {
namespace {

class PortfolioSearch {
 public:
  PortfolioSearch(const ValidationSetup& setup, const BoostingParams& user_params,
                  const std::optional<LabelledTable>& validation, const BoostingControl& control,
                  Executor& executor)
      : setup_(setup),
        params_(declare_entity_id_categorical(user_params, setup.dependence().entity_id_column)),
        validation_(validation),
        control_(control),
        executor_(executor),
        plan_(make_search_plan(measure_table(setup.data(), setup.examples(), params_), params_,
                               setup.dependence().source, validation.has_value())) {
    if (!control_.cache) control_.cache = &local_cache_;
    for (const CandidateConfig& config : plan_.candidates) trials_.push_back({config});
    for (std::size_t fold = 0; fold < plan_.n_folds; ++fold) {
      for (Trial& trial : trials_) {
        trial.config.internal_params.fold_index = fold;
        trial.config.internal_params.ignored_column = setup.ignored_column();
        trial.folds.emplace_back(setup.data(), trial.config, validation, control_, executor);
      }
    }
  }

  BoostingResult train_ensemble() {
    try {
      const bool is_complete = run_trials();
      const std::vector<double> weights = fit_trial_weights();
      std::optional<BoostingResult> result;
      if (plan_.should_refit && is_complete) result = refit_members(weights);
      const bool is_refitted = result.has_value();
      if (!result) result = merge_trials(weights);
      result->configuration = describe_configuration(weights, is_refitted);
      finalize_result(weights, is_refitted, *result);
      return std::move(*result);
    } catch (...) {
      // The partial result is the best trial alone. Fitting weights would evaluate the validation
      // loss again, and a custom metric may be the source of the exception.
      const Trial& best = find_best_trial();
      if (control_.on_failure && !is_distributed() && best.best_round_count > 0) {
        std::vector<double> weights;
        for (const Trial& trial : trials_) weights.push_back(&trial == &best ? 1 : 0);
        BoostingResult result = merge_trials(weights);
        result.configuration = describe_configuration(weights, /*is_refitted=*/false);
        control_.on_failure(std::move(result));
      }
      throw;
    }
  }

 private:
  bool is_distributed() const { return setup_.data().training.shard != nullptr; }

  const Trial& find_best_trial() const {
    const auto is_better = [](const Trial& a, const Trial& b) { return a.best_cost < b.best_cost; };
    return *std::min_element(trials_.begin(), trials_.end(), is_better);
  }

  /// Calls the progress callback. Returns false if it or the time limit stops the training.
  bool report_progress(std::size_t max_step_count) {
    ++step_count_;
    const Trial& best_trial = find_best_trial();
    const Progress progress{
        step_count_, max_step_count, stopwatch_.elapsed_seconds(), best_trial.history, {}};
    return !(control_.on_round && control_.on_round(progress)) &&
           !is_time_limit_reached(control_, progress.seconds, trials_[0].folds[0].task);
  }

  /// Trains each trial until it stops early or reaches `n_estimators`. Returns false if the
  /// progress callback or the time limit stopped the search first.
  bool run_trials() {
    const auto max_rounds = static_cast<std::size_t>(*plan_.candidates[0].params.n_estimators);
    for (std::size_t round = 1; round <= max_rounds; ++round) {
      std::vector<Trial*> active_trials;
      std::vector<RoundTarget> targets;
      for (Trial& trial : trials_) {
        if (trial.should_stop()) continue;
        active_trials.push_back(&trial);
        for (FoldRun& fold : trial.folds) targets.push_back({&fold.run, round});
      }
      if (active_trials.empty()) break;
      train_to_targets(targets, trials_[0].folds[0].task, executor_);
      for (Trial* trial : active_trials) trial->record_round();
      if (!report_progress(max_rounds)) return false;
    }
    return true;
  }

  /// Returns the weighted mean of the trials' best raw scores on the validation rows of `fold`.
  std::vector<double> average_scores(const std::vector<double>& weights, std::size_t fold) const {
    std::vector<double> scores(trials_[0].best_scores[fold].size());
    for (std::size_t trial = 0; trial < trials_.size(); ++trial) {
      const double* trial_scores = trials_[trial].best_scores[fold].data();
      for (std::size_t i = 0; i < scores.size(); ++i) scores[i] += weights[trial] * trial_scores[i];
    }
    return scores;
  }

  std::vector<double> fit_trial_weights() {
    std::size_t n_rows = 0;
    for (const FoldRun& fold : trials_[0].folds) n_rows += fold.task.validation->global_size();
    return fit_ensemble_weights(trials_.size(), n_rows, [&](const std::vector<double>& weights) {
      double loss = 0;
      for (std::size_t fold = 0; fold < plan_.n_folds; ++fold) {
        const MetricMonitor& monitor = trials_[0].folds[fold].run.monitor();
        loss += monitor.compute_validation_loss(average_scores(weights, fold).data(), executor_);
      }
      return loss;
    });
  }

  BoostingConfiguration describe_configuration(const std::vector<double>& weights,
                                               bool is_refitted) const {
    BoostingConfiguration configuration;
    configuration.entity_id_column = setup_.dependence().entity_id_column;
    configuration.match_totals = predicts_log_means(trials_[0].folds[0].task.model);
    const bool is_calibrated = needs_calibration(params_, setup_.data());
    if (is_calibrated) {
      const bool adds_folds = is_refitted && supports_intervals(params_, setup_.data());
      configuration.calibration_folds =
          static_cast<std::int64_t>(adds_folds ? plan_.n_interval_folds : plan_.n_folds);
      configuration.calibration_fraction = plan_.calibration_fraction;
    }
    for (std::size_t i = 0; i < trials_.size(); ++i) {
      if (weights[i] == 0) continue;
      const Trial& trial = trials_[i];
      CandidateConfig config = trial.config;
      config.params.n_estimators = static_cast<std::int64_t>(trial.best_round_count);
      MemberConfiguration& member = configuration.members.emplace_back(describe_member(
          is_refitted ? make_refit_config(config, plan_, params_, trial.best_round_count) : config,
          params_, weights[i]));
      if (!is_calibrated) continue;
      member.calibration_rounds = *config.params.n_estimators;
      member.calibration_learning_rate = *config.params.learning_rate;
    }
    return configuration;
  }

  void finalize_result(const std::vector<double>& weights, bool is_refitted,
                       BoostingResult& result) {
    CalibrationFolds calibration(validation_ ? *validation_ : setup_.data().training, is_refitted);
    const BoostingConfiguration& configuration = result.configuration;
    for (std::size_t fold = 0; configuration.calibration_folds > 0 && fold < plan_.n_folds; ++fold)
      calibration.add_fold(*trials_[0].folds[fold].task.validation, average_scores(weights, fold));
    if (is_refitted)
      calibration.train_remaining_folds(setup_, params_, configuration, control_, executor_);
    finalize_ensemble(setup_, params_, calibration, result, executor_);
  }

  /// Merges `members` into one model. The reported metrics are those of the best trial.
  BoostingResult make_result(const std::vector<WeightedRun>& members) const {
    const Trial& best_trial = find_best_trial();
    BoostingResult result = best_trial.folds[0].run.make_summary();
    merge_runs(members, result);
    result.history = best_trial.history;
    if (!result.validation_loss.empty()) result.validation_loss = best_trial.history.back().values;
    result.model.evaluations = make_evaluations(best_trial.history, "best trial's validation",
                                                best_trial.best_round_count);
    return result;
  }

  /// Builds the result without a refit, from the first fold of each trial with a positive weight.
  BoostingResult merge_trials(const std::vector<double>& weights) const {
    std::vector<WeightedRun> members;
    for (std::size_t i = 0; i < trials_.size(); ++i) {
      if (weights[i] > 0)
        members.push_back({&trials_[i].folds[0].run, trials_[i].best_round_count, weights[i]});
    }
    return make_result(members);
  }

  /// Trains the candidates with a positive weight on all rows. Returns an empty result if the
  /// training is stopped, because the trials are more accurate than an incomplete refit.
  std::optional<BoostingResult> refit_members(const std::vector<double>& weights) {
    EnsembleRun ensemble;
    for (std::size_t i = 0; i < trials_.size(); ++i) {
      if (weights[i] == 0) continue;
      const CandidateConfig config =
          make_refit_config(trials_[i].config, plan_, params_, trials_[i].best_round_count);
      ensemble.add_member(setup_.data(), config, weights[i], control_, executor_);
    }
    const std::size_t n_steps = ensemble.count_steps();
    const std::size_t final_step_count = step_count_ + n_steps;
    for (std::size_t step = 1; step <= n_steps; ++step) {
      ensemble.train_to_step(step, executor_);
      if (!report_progress(final_step_count) && step < n_steps) return {};
    }
    return make_result(ensemble.get_weighted_runs());
  }

  const Stopwatch stopwatch_;
  const ValidationSetup& setup_;
  const BoostingParams params_;
  const std::optional<LabelledTable>& validation_;
  BinCache local_cache_;  // Used if the caller provides no cache.
  BoostingControl control_;
  Executor& executor_;
  const SearchPlan plan_;
  std::deque<Trial> trials_;
  std::size_t step_count_ = 0;  // The number of progress reports so far.
};

}  // namespace

std::optional<BoostingResult> train_with_portfolio_search(
    const ValidationSetup& setup, const BoostingParams& user_params,
    const std::optional<LabelledTable>& validation, const BoostingControl& control,
    Executor& executor) {
  const bool is_validation_required =
      validation || setup.data().training.shard || user_params.early_stopping ||
      user_params.validation_fraction || user_params.validation_split ||
      user_params.n_iter_no_change || (setup.has_user_groups() && !is_ranking(user_params.loss));
  // A custom loss provides only derivatives, so trials cannot be compared without a metric.
  if (!is_validation_required && user_params.custom_loss && user_params.metrics.empty()) return {};
  std::optional<PortfolioSearch> search;
  try {
    search.emplace(setup, user_params, validation, control, executor);
  } catch (const ValidationSplitError&) {
    if (is_validation_required) throw;
    return {};
  }
  return search->train_ensemble();
}

}  // namespace hornbeam
