// Finds one set of categories that splits several histograms at once: those of all nodes in a level
// of a symmetric tree, and those of all channels.
#pragma once

#include <vector>

#include "tree/categorical/category_set_splitter.hpp"

namespace hornbeam {

/// The nonempty categories of one histogram, each with its sums.
using NodeCategories = std::vector<std::pair<std::uint32_t, BinSums>>;

/// Sorts the categories by their residual gradients, after each node's mean is subtracted, and
/// returns the prefix of that order with the highest total gain. For a single histogram, this is
/// the optimal set. `histograms` is indexed by node, and then by channel.
CategorySet find_best_shared_set(const NodeCategories* histograms, std::size_t n_nodes,
                                 std::size_t n_channels, SplitRules rules);

}  // namespace hornbeam
