// Ordered boosting chooses splits from derivatives that come, for each row, from a model that was
// not fitted to that row (Prokhorenkova et al., 2018). The rows are divided into random folds. Each
// fold has a supporting model with the same splits, whose leaves are fitted only to the other
// folds. The paper fits them to the preceding rows instead, which gives higher losses on real data.
#pragma once

#include <deque>

#include "boosting/leaves/leaf_fitter.hpp"

namespace hornbeam {

class OrderedBoosting {
 public:
  OrderedBoosting(const Examples& examples, const Objective& objective,
                  const std::vector<double>& base_scores, RandomKey key);

  /// Returns the out-of-fold derivatives of every row. Call it before each round.
  const Derivatives& compute_derivatives(const GradientFunction& gradient_function,
                                         Executor& executor);
  /// Refits the leaves of `tree` for each supporting model, and adds the tree to that model's
  /// scores.
  void add_tree(const Tree& tree, const std::uint32_t* leaf_indices, LeafFitter& fitter,
                Executor& executor);

 private:
  struct SupportingModel {
    BoostingState state;
    std::vector<double> weights;  // By sample; 0 for the rows of the model's own fold.
  };

  std::size_t n_outputs_;
  std::vector<std::uint8_t> folds_;                // By sample.
  std::deque<SupportingModel> supporting_models_;  // By fold.
  Derivatives out_of_fold_derivatives_;
};

}  // namespace hornbeam
