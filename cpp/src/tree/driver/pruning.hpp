// Minimal cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984).
#pragma once

#include "hornbeam/decision_tree.hpp"
#include "tree/driver/growing_tree.hpp"

namespace hornbeam {

/// Leaves the smallest tree that has the most gain after paying `leaf_cost` for each leaf.
void prune_by_cost_complexity(GrowingTree& tree, double leaf_cost);

/// Cuts the weakest link until only the root is left. The impurity is times the root's weight.
PruningPath compute_pruning_path(const Tree& tree, double root_impurity);

}  // namespace hornbeam
