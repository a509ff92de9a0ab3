// The one growth loop. A search finds splits, a policy picks which to make, and the partition
// sends the rows down them.
#pragma once

#include "tree/driver/growth_policy.hpp"
#include "tree/partition/row_partition.hpp"

namespace hornbeam {

class SplitSearch {
 public:
  virtual ~SplitSearch() = default;

  /// For each node, sets the best splits of its children or, if it has none, its own. Returns the
  /// nodes that it searched.
  virtual std::vector<NodeId> find_splits(GrowingTree& tree, const std::vector<NodeId>& nodes,
                                          Executor& executor) = 0;
};

struct GrowthContext {
  RowPartition& partition;  ///< With the root's rows in place.
  SplitSearch& search;
  GrowthPolicy& policy;
  /// A symmetric node that a level would leave with a child of fewer rows waits for the next level.
  /// Other searches find only splits that suit, and leave this at 0.
  std::size_t min_samples_leaf = 0;
  /// If set, it also waits if this marks a child, among some new nodes, as too light.
  std::function<std::vector<std::uint8_t>(Range nodes)> find_nodes_below_min_hessian = {};
};

void grow_tree(GrowingTree& tree, GrowthContext parts, RandomKey key, Executor& executor);

}  // namespace hornbeam
