// The table that a decision tree, a forest or AdaBoost trains on: the user's, widened by any
// derived features that the parameters request.
#pragma once

#include "features/derived/derived_table.hpp"
#include "hornbeam/decision_tree.hpp"

namespace hornbeam {

class CartInput {
 public:
  /// All arguments but `params` must outlive this object. Rows of one of `groups` share a fold.
  CartInput(const TrainingData& data, const CartParams& params, Executor& executor,
            const std::optional<ColumnView>& groups = {}, const Model* initial_model = nullptr);

  const TrainingData& data() const { return data_; }
  /// The initial model of a warm start, as a model of `data()`.
  const Model* initial_model() const {
    return detached_model_ ? &*detached_model_ : initial_model_;
  }
  DerivedFeatures features() const { return table_ ? table_->features() : DerivedFeatures(); }

  template <class Params>
  Params adapt_params(const Params& params) const {
    return table_ ? table_->widen_params(params) : params;
  }
  /// Converts a model of `data()` to a model of the user's table.
  void attach_features(Model& model) const {
    if (table_) table_->attach_features(model);
  }

 private:
  TrainingData data_;
  const Model* initial_model_;
  std::optional<Model> detached_model_;
  std::optional<DerivedTable> table_;
};

}  // namespace hornbeam
