// A tree with few distinct conditions, such as a symmetric tree, can be evaluated without a
// traversal. The outcomes of all conditions form a bit pattern, which indexes a table of leaves. A
// condition is a feature and a threshold, and its outcome is 1 if the row goes right.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "hornbeam/model.hpp"

namespace hornbeam {

/// All elements are indices into the tree's nodes.
struct LeafLookupTable {
  /// The first node that tests each distinct condition.
  std::vector<std::uint32_t> condition_nodes;
  /// The leaf for each bit pattern. The first condition is the most significant bit.
  std::vector<std::uint32_t> leaves;
  /// The nodes whose `missing_left` differs from that of their condition's first node. The table is
  /// invalid for a row in which the feature of such a node is missing.
  std::vector<std::uint32_t> missing_direction_conflicts;
};

/// `tree` must have only threshold splits. Returns nothing if the table would be too large.
std::optional<LeafLookupTable> build_leaf_lookup_table(const Tree& tree);

}  // namespace hornbeam
