// Converts a GrowingTree to a model Tree. The bin form of each split is retained, so that binned
// rows can be routed without their raw values.
#pragma once

#include <vector>

#include "hornbeam/model.hpp"
#include "tree/partition/row_partition.hpp"

namespace hornbeam {

struct BinnedTree {
  Tree tree;
  std::vector<BinCondition> conditions;  ///< Indexed like `tree.nodes`.
  std::vector<NodeId> leaves;            ///< Maps each leaf index to its node in the GrowingTree.

  /// Copies the internal nodes and their children in breadth-first order. Sets no values or covers.
  explicit BinnedTree(const GrowingTree& nodes);
  BinnedTree() = default;

  /// Computes the covers of the internal nodes from those of the leaves. At a node that had no
  /// missing values in training, missing values and unseen categories go to the largest cover.
  void propagate_covers();
  /// Calls `propagate_covers`, and makes its missing directions permanent wherever `table` can have
  /// a missing value. Rows outside the subsample are then routed the same way after covers change.
  void set_default_missing_directions(const BinnedTable& table);
};

}  // namespace hornbeam
