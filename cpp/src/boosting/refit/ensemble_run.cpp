#include "boosting/refit/ensemble_run.hpp"

#include "boosting/auto_config/model_averaging.hpp"
#include "ensemble/training_setup.hpp"

namespace hornbeam {

void train_to_targets(const std::vector<RoundTarget>& targets, const BoostingTask& task,
                      Executor& executor) {
  const auto train_run = [&](std::size_t i, std::size_t /*worker*/, Executor& run_executor) {
    TrainingRun& run = *targets[i].run;
    while (run.n_rounds() < targets[i].n_rounds) run.grow_round(run_executor);
  };
  // User callbacks and collective operations must be called on the thread that started the fit.
  const BoostingParams& params = task.params;
  const auto is_custom = [](const Metric& metric) { return metric.evaluate != nullptr; };
  if (!params.custom_loss && !task.training.table.shard &&
      std::none_of(params.metrics.begin(), params.metrics.end(), is_custom))
    return train_trees_in_parallel(targets.size(), executor, train_run);
  for (std::size_t i = 0; i < targets.size(); ++i) train_run(i, 0, executor);
}

void merge_runs(const std::vector<WeightedRun>& runs, BoostingResult& result) {
  std::vector<Model> models;
  std::vector<double> weights;
  for (const auto& [run, n_rounds, weight] : runs) {
    models.push_back(run->build_model(n_rounds));
    weights.push_back(weight);
    result.members.push_back({run->make_summary().params, n_rounds, weight});
  }
  result.model = merge_models(std::move(models), weights);
}

void EnsembleRun::add_member(const TrainingData& data, const CandidateConfig& config, double weight,
                             const BoostingControl& control, Executor& executor) {
  runs_.emplace_back(data, config, std::nullopt, control, executor);
  weights_.push_back(weight);
}

std::size_t EnsembleRun::count_steps() const {
  constexpr std::size_t kMaxRoundsPerStep = 8;
  std::int64_t max_rounds = 0;
  for (const FoldRun& member : runs_)
    max_rounds = std::max(max_rounds, *member.task.params.n_estimators);
  return ceil_divide(static_cast<std::size_t>(max_rounds), kMaxRoundsPerStep);
}

void EnsembleRun::train_to_step(std::size_t step, Executor& executor) {
  const std::size_t step_count = count_steps();
  std::vector<RoundTarget> targets;
  for (FoldRun& member : runs_) {
    const auto round_count = static_cast<std::size_t>(*member.task.params.n_estimators);
    targets.push_back({&member.run, round_count * step / step_count});
  }
  train_to_targets(targets, get_first_task(), executor);
}

std::vector<WeightedRun> EnsembleRun::get_weighted_runs() const {
  std::vector<WeightedRun> weighted_runs;
  for (std::size_t i = 0; i < runs_.size(); ++i)
    weighted_runs.push_back({&runs_[i].run, runs_[i].run.n_rounds(), weights_[i]});
  return weighted_runs;
}

std::vector<double> EnsembleRun::average_validation_scores() const {
  const BoostingTask& task = get_first_task();
  std::vector<double> scores(task.validation->size() * task.model.n_outputs());
  for (std::size_t member = 0; member < runs_.size(); ++member) {
    const double* member_scores = runs_[member].run.monitor().validation_scores();
    for (std::size_t i = 0; i < scores.size(); ++i)
      scores[i] += weights_[member] * member_scores[i];
  }
  return scores;
}

}  // namespace hornbeam
