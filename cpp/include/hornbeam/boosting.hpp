// Gradient boosting: its parameters, its result and the function that trains it.
// docs/user-guide/gradient-boosting.md describes each parameter and its automatic value.
#pragma once

#include "hornbeam/boosting_control.hpp"
#include "hornbeam/loss.hpp"
#include "hornbeam/training.hpp"
#include "hornbeam/tree_options.hpp"

namespace hornbeam {

enum class Sampling : std::uint8_t { kUniform, kGradient };
enum class ValidationSplit : std::uint8_t { kRandom, kLast };

/// The library chooses the value of an empty field.
struct BoostingParams : ConditionParams, LossParams {
  /// If empty, the library also searches for the other hyperparameters.
  std::optional<std::int64_t> n_estimators;
  std::optional<double> learning_rate;

  std::optional<Growth> growth;
  std::optional<bool> vector_leaves;
  std::optional<std::int64_t> max_depth;
  std::optional<std::int64_t> max_leaf_nodes;
  std::optional<std::int64_t> max_bins;
  std::optional<bool> target_statistics;  ///< Whether to target-encode all categorical columns.
  std::optional<std::int64_t> max_combinations;
  /// Whether the hyperparameter search may add projections of numeric columns as features.
  std::optional<bool> fixed_sums;

  std::optional<std::vector<std::int64_t>> monotonic_cst;  ///< 1, -1 or 0 for each column.
  /// Sets of columns that may interact. The unlisted columns form one more set.
  std::optional<std::vector<std::vector<std::int64_t>>> interaction_cst;
  std::optional<std::int64_t> min_samples_leaf;
  std::optional<double> min_child_weight;
  std::optional<double> min_split_gain;
  std::optional<double> l1_regularization;
  std::optional<double> l2_regularization;
  std::optional<double> subsample;
  std::optional<Sampling> sampling;
  std::optional<std::int64_t> max_features;           ///< A number of columns.
  std::optional<std::int64_t> max_features_per_tree;  ///< A number of columns.
  std::optional<bool> random_thresholds;
  std::optional<bool> ordered;

  std::vector<Metric> metrics;  ///< Early stopping uses the first, or the loss if there is none.
  std::optional<bool> early_stopping;
  std::optional<double> validation_fraction;
  std::optional<ValidationSplit> validation_split;
  std::optional<std::int64_t> n_iter_no_change;
  std::uint64_t random_state = 0;

  /// Calls `visit(name, member_pointer, spec)` for every field but `custom_loss` and `metrics`.
  /// Validation, defaults, the cache and checkpoint keys, the checks of distributed training and
  /// the Python bindings all derive from this list. Checkpoints store the names.
  template <class Visit>
  static void for_each_param(const Visit& visit) {
    // `data_param` and `tree_param` are for parameters that work in distributed training. Data
    // preparation does not read a `tree_param`.
    const auto data_param = [] { return ParamSpec().distributable(); };
    const auto tree_param = [&] { return data_param().in_cache_scope(CacheScope::kNone); };
    const auto penalty_param = [&] { return tree_param().at_least(0).at_most(1e100); };
#define HORNBEAM_PARAM(name, spec) visit(#name, &BoostingParams::name, spec)
    // A checkpoint can be resumed with any number of rounds.
    HORNBEAM_PARAM(
        n_estimators,
        tree_param().at_least(1).at_most(kMaxEstimators).defaults_to(100).not_in_checkpoint_key());
    HORNBEAM_PARAM(loss, data_param().in_cache_scope(CacheScope::kResiduals));
    for_each_loss_param(visit);
    HORNBEAM_PARAM(learning_rate, tree_param().above(0).at_most(1000).defaults_to(0.1));
    HORNBEAM_PARAM(growth, tree_param().one_of({"level_wise", "leaf_wise", "symmetric"}));
    HORNBEAM_PARAM(vector_leaves, tree_param().defaults_to(false));
    HORNBEAM_PARAM(max_depth, tree_param().at_least(1));
    HORNBEAM_PARAM(max_leaf_nodes, tree_param().at_least(2));
    HORNBEAM_PARAM(max_bins, ParamSpec().at_least(2).defaults_to(255).distributable_up_to(
                                 255, "workers store each value in one byte"));
    HORNBEAM_PARAM(target_statistics, data_param());
    HORNBEAM_PARAM(max_combinations,
                   data_param().at_least(0).in_cache_scope(CacheScope::kDerivedFeatures));
    // Only the hyperparameter search reads `fixed_sums`, and it writes no checkpoint.
    HORNBEAM_PARAM(fixed_sums, tree_param().not_in_checkpoint_key());
    HORNBEAM_PARAM(monotonic_cst, data_param().in_cache_scope(CacheScope::kProjections));
    HORNBEAM_PARAM(interaction_cst, tree_param());
    HORNBEAM_PARAM(min_samples_leaf, tree_param().at_least(1));
    HORNBEAM_PARAM(min_child_weight, penalty_param());
    HORNBEAM_PARAM(min_split_gain, penalty_param().defaults_to(0));
    HORNBEAM_PARAM(l1_regularization, penalty_param().defaults_to(0));
    HORNBEAM_PARAM(l2_regularization, penalty_param());
    HORNBEAM_PARAM(subsample, tree_param().above(0).at_most(1));
    HORNBEAM_PARAM(sampling,
                   tree_param().one_of({"uniform", "gradient"}).defaults_to(Sampling::kUniform));
    HORNBEAM_PARAM(max_features, tree_param().at_least(1));
    HORNBEAM_PARAM(max_features_per_tree, tree_param().at_least(1));
    HORNBEAM_PARAM(random_thresholds, tree_param().defaults_to(false));
    HORNBEAM_PARAM(
        ordered, tree_param().defaults_to(false).not_distributable("it assigns all rows to folds"));
    HORNBEAM_PARAM(early_stopping, tree_param());
    HORNBEAM_PARAM(validation_fraction, tree_param().above(0).below(1));
    HORNBEAM_PARAM(validation_split, tree_param().one_of({"random", "last"}));
    HORNBEAM_PARAM(n_iter_no_change, tree_param().at_least(1));
    HORNBEAM_PARAM(random_state, data_param());
    // A checkpoint covers these two through its digest of the model's schema.
    HORNBEAM_PARAM(categorical_features, data_param().not_in_checkpoint_key());
    HORNBEAM_PARAM(handle_unknown, data_param().not_in_checkpoint_key());
    HORNBEAM_PARAM(oblique, tree_param().not_distributable("it needs raw feature values"));
    HORNBEAM_PARAM(multiway, ParamSpec().not_distributable("it needs all rows of a node"));
    // These two act before data preparation, and a checkpoint covers them through its digest of X.
    HORNBEAM_PARAM(calendar_features, tree_param().not_in_checkpoint_key());
    HORNBEAM_PARAM(text_features, tree_param().not_in_checkpoint_key());
#undef HORNBEAM_PARAM
  }
};

/// The decisions of a fit about calendar and text features.
struct DerivedFeatureChoices {
  std::vector<CalendarFeature> calendar;
  std::vector<std::uint32_t> text_columns;
  /// The timestamp of a time series. One more member, of `period_round_count` rounds, predicts 0
  /// unless it is within the training period.
  std::optional<std::uint32_t> period_column;
  std::optional<std::size_t> period_round_count;
  bool hides_period_column = false;  ///< If true, the other members do not split on it.
};

/// An ensemble member: one of the boosted models whose weighted average is the final model.
struct Member {
  BoostingParams params;
  std::size_t n_rounds;
  double weight;
};

/// The settings of one ensemble member. docs/user-guide/retraining.md describes each field.
struct MemberConfiguration {
  /// The fields in `list_member_param_names` that are set override those of the fit.
  BoostingParams params;
  double weight = 1;
  double l2_factor = 1;
  std::int64_t max_split_targets = 16;
  std::string projections = "none";  ///< Or "linear", or "linear_and_pairs".
  std::int64_t random_stream = 0;
  /// They replace `n_estimators` and `learning_rate` when a calibration fold is held out.
  std::int64_t calibration_rounds = 0;
  double calibration_learning_rate = 0;
};

/// What a fit chose, beyond its parameters. `BoostingControl::configuration` trains it again.
struct BoostingConfiguration {
  std::vector<MemberConfiguration> members;
  std::optional<std::uint32_t> entity_id_column;  ///< The column that gets entity effects.
  bool match_totals = false;  ///< Whether predictions are scaled to the sum of the targets.
  /// The number of folds on which intervals or quantiles are calibrated, and the size of each.
  std::int64_t calibration_folds = 0;
  double calibration_fraction = 0;
  DerivedFeatureChoices derived;
};

/// Returns the names of the parameters in which ensemble members may differ.
std::vector<std::string> list_member_param_names();

/// How the validation rows of a fit were selected, and why.
struct ValidationRecord {
  /// "random", "last", "groups", "blocks", or "given" for the caller's validation set. Empty if
  /// there were no validation rows.
  std::string split;
  std::string reason;
};

/// After a hyperparameter search, every field but `model`, `members` and `configuration` describes
/// the best trial.
struct BoostingResult {
  Model model;
  std::vector<Member> members;
  BoostingParams params;  ///< With the automatic values filled in.
  /// The loss after each round, including the rounds that early stopping discarded.
  std::vector<double> validation_loss;
  std::vector<MetricHistory> history;          ///< The metrics, followed by the validation loss.
  std::vector<std::uint32_t> validation_rows;  ///< Rows of the training table that were held out.
  ValidationRecord validation;
  BoostingConfiguration configuration;
};

BoostingResult train_gradient_boosting(const TrainingData& data, const BoostingParams& params,
                                       Executor& executor,
                                       const std::optional<LabelledTable>& validation = {},
                                       const BoostingControl& control = {});

/// Evaluates a built-in ranking or survival metric. The only feature of `scored_rows` holds the raw
/// scores of a model that was trained with `loss`.
double compute_ordering_metric(const std::string& metric, BoostingLoss loss,
                               const LabelledTable& scored_rows, Executor& executor);

}  // namespace hornbeam
