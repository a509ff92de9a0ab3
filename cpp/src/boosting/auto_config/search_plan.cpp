#include "boosting/auto_config/search_plan.hpp"

#include "boosting/params/resolve_params.hpp"
#include "boosting/validation/validation_split.hpp"
#include "ensemble/training_setup.hpp"
#include "objective/loss_table.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {
namespace {

constexpr double kMaxValidationRows = 50'000;
/// Multiplies the trial's best round count for the refit. Training on all rows and averaging models
/// both delay overfitting.
constexpr double kRefitRoundFactor = 1.3;

/// The tree hyperparameters in which the candidates differ.
struct TreePreset {
  Growth growth;
  std::int64_t size;  ///< `max_depth` for symmetric trees, and `max_leaf_nodes` otherwise.
  ProjectionMode projection_mode;
  bool has_random_thresholds;
};

constexpr TreePreset kPortfolio[] = {{Growth::kSymmetric, 6, ProjectionMode::kLinear, false},
                                     {Growth::kSymmetric, 6, ProjectionMode::kLinearAndPairs, true},
                                     {Growth::kLeafWise, 63, ProjectionMode::kLinearAndPairs, true},
                                     {Growth::kLeafWise, 31, ProjectionMode::kLinear, false}};
/// Indices into `kPortfolio`. A smaller budget uses a prefix, so the most diverse ones come first.
constexpr std::size_t kPresetPriority[kMaxMemberCount] = {0, 2, 3, 1};

/// Returns the preset for a table that is too large for several candidates. On real tables of up to
/// 1,000 columns, it is as accurate as the average of the first two presets.
TreePreset choose_single_preset(const TableSize& size) {
  constexpr std::size_t kMaxColumnCount = 1000, kMinRowsForLargeTrees = 200'000;
  if (size.column_count > kMaxColumnCount)
    return {Growth::kLeafWise, 31, ProjectionMode::kNone, false};
  return {Growth::kLeafWise, size.row_count >= kMinRowsForLargeTrees ? 127 : 63,
          ProjectionMode::kLinearAndPairs, false};
}

template <class Value, class Default>
void set_if_empty(std::optional<Value>& parameter, Default value) {
  if (!parameter) parameter = static_cast<Value>(value);
}

Growth choose_growth(const BoostingParams& params, Growth preset_growth) {
  if (params.ordered == true) return Growth::kSymmetric;
  const bool can_be_symmetric =
      !params.multiway && params.max_bins.value_or(kMaxByteBins) <= kMaxByteBins;
  return preset_growth == Growth::kSymmetric && !can_be_symmetric ? Growth::kLevelWise
                                                                  : preset_growth;
}

CandidateConfig apply_preset(CandidateConfig config, TreePreset preset, const TableSize& size,
                             const Budget& budget) {
  BoostingParams& params = config.params;
  if (!params.growth && !params.max_depth && !params.max_leaf_nodes)
    params.growth = choose_growth(params, preset.growth);
  const bool is_symmetric = params.growth == Growth::kSymmetric;
  if (params.growth == preset.growth && is_symmetric) {
    set_if_empty(params.max_depth, preset.size - budget.depth_reduction);
  } else if (params.growth == preset.growth) {
    set_if_empty(params.max_leaf_nodes, preset.size >> budget.depth_reduction);
  }
  set_if_empty(params.min_samples_leaf,
               is_symmetric ? 1 : std::clamp<std::size_t>(size.row_count / 20, 1, 10));
  set_if_empty(params.random_thresholds, preset.has_random_thresholds);
  if (params.fixed_sums != false && !params.oblique && !params.interaction_cst &&
      !grows_stumps(params))
    config.internal_params.projection_mode = preset.projection_mode;
  return config;
}

/// Sets `params.validation_fraction`, `plan.should_refit` and the fold counts of `plan`.
void plan_validation(const TableSize& size, const Budget& budget, GroupSource group_source,
                     BoostingParams& params, SearchPlan& plan) {
  const bool has_time_blocks = group_source == GroupSource::kTimeBlocks;
  const bool is_automatic =
      !params.early_stopping && !params.validation_fraction && !params.validation_split;
  set_if_empty(
      params.validation_fraction,
      std::min(is_automatic ? 0.2 : 0.1, kMaxValidationRows / static_cast<double>(size.row_count)));
  plan.should_refit =
      params.validation_split == ValidationSplit::kLast ||
      (is_automatic && (has_time_blocks || params.validation_fraction > kNegligibleFraction));
  if (!is_automatic || !plan.should_refit) return;
  // Folds are added until they total `target_row_count` independent validation rows. Calibrating a
  // quantile needs more rows than early stopping does.
  const bool is_quantile = estimates_quantiles(params.loss);
  const double target_row_count = is_quantile ? 4000 : 800;
  const double fold_count =
      target_row_count / (*params.validation_fraction * size.effective_row_count + 1);
  const std::size_t max_fold_count = is_quantile || has_time_blocks ? 5 : 4;
  plan.n_folds = std::clamp<std::size_t>(static_cast<std::size_t>(fold_count), 1,
                                         std::min(budget.max_fold_count, max_fold_count));
  // This many rows give a coverage of 80% a standard error of 1 percentage point.
  constexpr double kMinIntervalRows = 1500, kMaxIntervalFolds = 4;
  const double fold_row_count = *params.validation_fraction * static_cast<double>(size.row_count);
  plan.n_interval_folds =
      std::max(plan.n_folds, static_cast<std::size_t>(std::min(
                                 std::ceil(kMinIntervalRows / fold_row_count), kMaxIntervalFolds)));
}

/// Sets `learning_rate` and `n_estimators` for the trials.
void plan_schedule(const Budget& budget, double base_learning_rate, double max_rounds,
                   BoostingParams& params, SearchPlan& plan) {
  constexpr std::int64_t kMaxRoundsAtUserRate = 5000;
  if (params.learning_rate) {
    params.n_estimators = kMaxRoundsAtUserRate;
    return;
  }
  // Before a refit, a trial only estimates the round count, so it can use a higher learning rate.
  if (plan.should_refit) plan.trial_rate_factor = std::clamp(3 / budget.rate_factor, 2.0, 3.0);
  plan.max_member_rounds = budget.max_member_rounds;
  params.learning_rate = base_learning_rate * budget.rate_factor * plan.trial_rate_factor;
  params.n_estimators = static_cast<std::int64_t>(
      std::min(max_rounds / plan.trial_rate_factor,
               budget.max_member_rounds / (plan.should_refit ? kRefitRoundFactor : 1)));
}

}  // namespace

SearchPlan make_search_plan(const TableSize& size, const BoostingParams& user_params,
                            GroupSource group_source, bool has_validation_set) {
  CandidateConfig base_config{user_params, {/*l2_factor=*/2, kDefaultSplitTargetCount}};
  base_config.internal_params.group_source = group_source;
  base_config.internal_params.calibrates_std = estimates_std(user_params.loss);
  BoostingParams& params = base_config.params;
  if (size.class_count > 2) set_if_empty(params.vector_leaves, true);
  const bool has_vector_leaves = params.vector_leaves == true;
  const Budget budget = compute_budget(size, has_vector_leaves);

  SearchPlan plan;
  if (!has_validation_set) plan_validation(size, budget, group_source, params, plan);
  plan.calibration_fraction = params.validation_fraction.value_or(
      std::min(0.2, kMaxValidationRows / static_cast<double>(size.row_count)));
  params.early_stopping = true;
  // A tree that is shared by all classes reduces the loss of each less, so it needs a higher rate.
  const double base_learning_rate = has_vector_leaves && size.class_count > 2 ? 0.1 : 0.05;
  const bool should_subsample = budget.row_fraction < 1;
  plan_schedule(budget, base_learning_rate, should_subsample ? 2000 : 1500, params, plan);
  if (should_subsample) {
    if (!params.sampling && !params.subsample) {
      params.sampling = Sampling::kGradient;
      params.subsample = budget.row_fraction;
    }
    // To offset the sampling noise, `l2_factor` rises from 2 on all rows to 30 at
    // `kMinRowFraction`.
    base_config.internal_params.l2_factor *= portable_exp(
        portable_log(15.0) * portable_log(budget.row_fraction) / portable_log(kMinRowFraction));
  } else {
    set_if_empty(params.max_features,
                 std::max(std::min<std::size_t>(size.column_count, 3), size.column_count * 2 / 5));
  }

  if (budget.is_large) {
    plan.candidates = {apply_preset(base_config, choose_single_preset(size), size, budget)};
    return plan;
  }
  const auto* const selected_end = kPresetPriority + budget.member_count;
  for (std::size_t i = 0; i < std::size(kPortfolio); ++i) {
    if (std::find(kPresetPriority, selected_end, i) == selected_end) continue;
    base_config.internal_params.member_index = i + 1;
    plan.candidates.push_back(apply_preset(base_config, kPortfolio[i], size, budget));
  }
  return plan;
}

CandidateConfig make_refit_config(CandidateConfig config, const SearchPlan& plan,
                                  const BoostingParams& user_params, std::size_t best_round_count) {
  BoostingParams& params = config.params;
  // Quantiles are calibrated on the trials, so the refit must not overfit more than they did.
  const double round_factor = estimates_quantiles(params.loss) ? 1 : kRefitRoundFactor;
  const double rounds_at_trial_rate = round_factor * static_cast<double>(best_round_count);
  double rounds = std::ceil(rounds_at_trial_rate);
  if (!user_params.learning_rate) {
    // More rounds at a lower learning rate are more accurate but slower to predict. Symmetric trees
    // predict fastest, so their limit is higher. Below `kSmallModelRounds`, the cost is negligible.
    constexpr double kSmallModelRounds = 150;
    const double max_rounds = params.growth == Growth::kSymmetric ? 1000 : 500;
    const double preferred_rounds =
        std::max(std::min(plan.trial_rate_factor * rounds_at_trial_rate, max_rounds),
                 std::min(8 * rounds_at_trial_rate, kSmallModelRounds));
    rounds = std::ceil(
        std::max(rounds_at_trial_rate, std::min(preferred_rounds, plan.max_member_rounds)));
    *params.learning_rate *= rounds_at_trial_rate / rounds;
  }
  params.n_estimators = static_cast<std::int64_t>(rounds);
  disable_validation(params);
  config.internal_params.fold_index = 0;
  return config;
}

}  // namespace hornbeam
