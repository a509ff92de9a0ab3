#pragma once

#include <memory>
#include <vector>

#include "tree/driver/growing_tree.hpp"

namespace hornbeam {

/// Decides which nodes to split, and in what order. One policy serves tree after tree.
class GrowthPolicy {
 public:
  virtual ~GrowthPolicy() = default;

  /// Takes the nodes whose best splits were just searched for, which at first is the root. Returns
  /// the nodes to split next, or none when the tree is done, and marks the tree's inner nodes.
  virtual std::vector<NodeId> select_next_batch(GrowingTree& tree,
                                                const std::vector<NodeId>& searched) = 0;
};

std::unique_ptr<GrowthPolicy> make_level_wise_policy(std::size_t max_leaves,
                                                     bool whole_levels_only);
std::unique_ptr<GrowthPolicy> make_leaf_wise_policy(std::size_t max_leaves);
/// For trees with no limit on leaves.
std::unique_ptr<GrowthPolicy> make_depth_first_policy(std::size_t n_workers);

}  // namespace hornbeam
