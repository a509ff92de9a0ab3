#pragma once

#include <cstdint>
#include <vector>

#include "tree/histogram/histogram_pool.hpp"
#include "tree/split.hpp"
#include "util/random.hpp"

namespace hornbeam {

using NodeId = std::uint32_t;
constexpr NodeId kRoot = 0;

struct GrowingNode {
  std::uint32_t n_rows = 0;
  /// In a symmetric tree, the level that the node is waiting at.
  std::uint32_t depth = 0;
  RandomKey key;  ///< Follows from the path, never from the id, which depends on the threads.
  Split split;
  NodeId first_child = kRoot;  ///< The others follow it. Only set once the rows are partitioned.
  bool is_internal = false;    ///< A node with children may yet be left out of the final tree.
  const FeatureSet* allowed_features = nullptr;  ///< Null if all are.
  HistogramPool::PooledBuffer histogram;

  bool has_children() const { return first_child != kRoot; }
  Range children() const {
    return {first_child, first_child + has_children() * split.n_branches()};
  }
};

using GrowingTree = std::vector<GrowingNode>;

}  // namespace hornbeam
