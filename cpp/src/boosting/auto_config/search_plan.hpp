// Chooses the candidate hyperparameter configurations, the validation folds and the refit schedule
// of the portfolio search. A parameter that the user set is never overridden.
// docs/user-guide/hyperparameters.md explains the values.
#pragma once

#include <cmath>

#include "boosting/auto_config/budget.hpp"
#include "boosting/auto_config/internal_params.hpp"
#include "hornbeam/boosting.hpp"

namespace hornbeam {

/// Holding out at most this fraction of independent rows loses too little accuracy to need a refit.
constexpr double kNegligibleFraction = 0.05;

/// The hyperparameters of one ensemble member.
struct CandidateConfig {
  BoostingParams params;
  InternalParams internal_params;
};

struct SearchPlan {
  /// The configurations of the trials, which use early stopping.
  std::vector<CandidateConfig> candidates;
  std::size_t n_folds = 1;
  /// At least `n_folds`. The additional folds only calibrate prediction intervals.
  std::size_t n_interval_folds = 1;
  /// The fraction of the rows in one fold. With a validation set, only a later refit uses it.
  double calibration_fraction = 0;
  /// If true, the selected candidates are trained again on all rows after the trials.
  bool should_refit = false;
  /// The trials' learning rate divided by the nominal learning rate of the refit.
  double trial_rate_factor = 1;
  double max_member_rounds = HUGE_VAL;
};

SearchPlan make_search_plan(const TableSize& size, const BoostingParams& user_params,
                            GroupSource group_source, bool has_validation_set);

/// Converts the `config` of a trial to one that trains a fixed number of rounds on all rows.
CandidateConfig make_refit_config(CandidateConfig config, const SearchPlan& plan,
                                  const BoostingParams& user_params, std::size_t best_round_count);

}  // namespace hornbeam
