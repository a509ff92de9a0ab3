// Trains a single CART decision tree, and declares the parameters that it shares with forests and
// AdaBoost.
#pragma once

#include "hornbeam/training.hpp"
#include "hornbeam/tree_options.hpp"

namespace hornbeam {

/// The hyperparameters of a CART tree, alone or in an ensemble. docs/user-guide/decision-trees.md
/// describes each of them, and the default that each learner uses for an empty optional.
struct CartParams : ConditionParams {
  std::optional<Criterion> criterion;
  std::optional<std::int64_t> max_depth;
  std::optional<std::int64_t> max_features;  ///< A number of columns, not a fraction.
  std::optional<std::int64_t> max_bins;
  std::int64_t max_leaf_nodes = kNoLimit;
  std::int64_t min_samples_split = 2;
  std::int64_t min_samples_leaf = 1;
  double min_weight_fraction_leaf = 0;
  double min_impurity_decrease = 0;
  double ccp_alpha = 0;
  std::optional<std::vector<std::int64_t>> monotonic_cst;  ///< -1, 0 or 1 for each column.
  bool random_cuts = false;  ///< Evaluates one random split per column, as ExtraTrees does.
  std::uint64_t random_state = 0;

  /// Calls `visit(name, member_pointer)` for each field above. Language bindings use this list.
  template <class Visit>
  static void for_each_field(const Visit& visit) {
#define HORNBEAM_FIELD(name) visit(#name, &CartParams::name)
    HORNBEAM_FIELD(criterion);
    HORNBEAM_FIELD(max_depth);
    HORNBEAM_FIELD(max_features);
    HORNBEAM_FIELD(max_bins);
    HORNBEAM_FIELD(max_leaf_nodes);
    HORNBEAM_FIELD(min_samples_split);
    HORNBEAM_FIELD(min_samples_leaf);
    HORNBEAM_FIELD(min_weight_fraction_leaf);
    HORNBEAM_FIELD(min_impurity_decrease);
    HORNBEAM_FIELD(ccp_alpha);
    HORNBEAM_FIELD(monotonic_cst);
    HORNBEAM_FIELD(random_cuts);
    HORNBEAM_FIELD(random_state);
#undef HORNBEAM_FIELD
  }
};

Model train_decision_tree(const TrainingData& data, const CartParams& params, Executor& executor);

struct PruningPath {
  std::vector<double> alphas;      ///< The values of `ccp_alpha` that prune the tree, from 0 up.
  std::vector<double> impurities;  ///< The total leaf impurity at each of `alphas`.
};

/// Trains an unpruned tree and returns its minimal cost-complexity pruning path.
PruningPath cost_complexity_pruning_path(const TrainingData& data, CartParams params,
                                         Executor& executor);

}  // namespace hornbeam
