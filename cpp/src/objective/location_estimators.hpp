// Robust estimates of the location of weighted values. They set the leaf values of losses whose
// Hessians are uninformative. Both functions reorder `items`, and neither depends on their order.
#pragma once

#include "util/weighted_select.hpp"

namespace hornbeam {

/// Returns the smallest value at which the cumulative weight reaches the fraction `level`.
double compute_weighted_quantile(WeightedValue* items, std::size_t n_items, double level);

/// Returns the median plus the mean deviation from it, with each deviation clipped at `delta`
/// (Friedman, 2001).
double compute_huber_location(WeightedValue* items, std::size_t n_items, double delta);

}  // namespace hornbeam
