// Trains several ensemble members in lockstep, each for a fixed number of rounds, and merges them.
#pragma once

#include "boosting/auto_config/trial.hpp"

namespace hornbeam {

/// The number of rounds that `run` must reach.
struct RoundTarget {
  TrainingRun* run;
  std::size_t n_rounds;
};

/// Trains the runs in parallel, if that is allowed for `task`, which is the task of any of them.
void train_to_targets(const std::vector<RoundTarget>& targets, const BoostingTask& task,
                      Executor& executor);

/// The first `n_rounds` rounds of `run`, and their weight in the final model.
struct WeightedRun {
  const TrainingRun* run;
  std::size_t n_rounds;
  double weight;
};

/// Sets the `model` and `members` of `result`.
void merge_runs(const std::vector<WeightedRun>& runs, BoostingResult& result);

class EnsembleRun {
 public:
  /// The member trains for `config.params.n_estimators` rounds, without stopping early.
  void add_member(const TrainingData& data, const CandidateConfig& config, double weight,
                  const BoostingControl& control, Executor& executor);

  /// Training is divided into this many steps, between which it can report progress or stop.
  std::size_t count_steps() const;
  /// Advances every member to the fraction `step / count_steps()` of its rounds.
  void train_to_step(std::size_t step, Executor& executor);

  const BoostingTask& get_first_task() const { return runs_[0].task; }
  std::vector<WeightedRun> get_weighted_runs() const;
  /// Returns the weighted mean of the members' raw scores on their common validation rows.
  std::vector<double> average_validation_scores() const;

 private:
  std::deque<FoldRun> runs_;
  std::vector<double> weights_;
};

}  // namespace hornbeam
