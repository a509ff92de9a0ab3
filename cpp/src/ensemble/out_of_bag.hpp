// Evaluates a forest on its training data, using for each row only the trees whose bags exclude it.
#pragma once

#include "ensemble/bagging.hpp"

namespace hornbeam {

/// Sets the `predictions` and `scores` of `forest.out_of_bag`.
void score_out_of_bag(Forest& forest, const Examples& examples, const Bagging& bagging,
                      Executor& executor);

/// Sets the `importances` and `importance_stds` of `forest.out_of_bag`. This is Breiman's
/// permutation importance: the increase in a tree's Brier score or mean squared error when one
/// column is permuted among its out-of-bag rows. The last columns of `examples` hold the values of
/// `derived`, which are permuted with their sources.
void compute_out_of_bag_importances(Forest& forest, const Examples& examples,
                                    const Bagging& bagging, const DerivedFeatures& derived,
                                    Executor& executor);

}  // namespace hornbeam
