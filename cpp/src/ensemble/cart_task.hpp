#pragma once

#include "data/feature_columns.hpp"
#include "ensemble/training_setup.hpp"
#include "hornbeam/decision_tree.hpp"
#include "tree/exact/cart_grower.hpp"

namespace hornbeam {

struct QuantizedShard;

/// A learner's choices for the parameters that were left empty.
struct CartDefaults {
  std::int64_t max_depth = kNoLimit;
  std::int64_t max_bins = kNoLimit;
  std::int64_t max_features = kNoLimit;
};

/// Checked data and parameters, ready for any number of CART trees.
class CartTask {
 public:
  /// `condensed` is given if the features are its view.
  /// Any `vocabularies` are kept in place of those that would be learned.
  CartTask(const TrainingData& data, const CartParams& params, CartDefaults defaults,
           Executor& executor, const QuantizedShard* condensed = nullptr,
           const std::map<std::uint32_t, Vocabulary>& vocabularies = {});
  CartTask(const CartTask&) = delete;

  bool is_regression() const { return model.classes.empty(); }

  Model model;  ///< With no trees yet.
  const CartParams params;
  Examples examples;
  const FeatureColumns features;
  CartGrowerParams grower_params;
  BinnedTable table;
};

/// Grows trees for a task from weights that the caller may change, in memory of its own.
class CartWorkspace {
 public:
  /// The weights start as the examples'.
  CartWorkspace(const CartTask& task, std::size_t n_workers);

  double& weight(std::size_t rank) { return records_[rank * (targets_.n_targets + 1)]; }
  /// The first.
  double target(std::size_t rank) const { return targets_.get_record(rank)[1]; }

  Tree grow_tree(RandomKey key, Executor& executor) {
    return grower_.grow_tree(targets_, key, executor);
  }
  double compute_root_impurity() const { return grower_.compute_root_impurity(); }

 private:
  Buffer<double> records_;
  SplitTargets targets_;
  CartGrower grower_;
};

}  // namespace hornbeam
