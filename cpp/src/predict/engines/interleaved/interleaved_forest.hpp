// Trees compiled for many interleaved traversals, which advance one level at a time so that their
// memory loads overlap. A traversal is the path of one row through one tree: a single row is
// interleaved across trees, and a batch across rows. If every tree of a batch of trees has a
// LeafLookupTable, a row evaluates the conditions of those tables instead of traversing nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "predict/tree_span.hpp"
#include "util/buffer.hpp"
#include "util/parallel.hpp"
#include "util/portable_math.hpp"

namespace hornbeam {

constexpr std::size_t kMaxTraversals = 256;
/// The number of traversals is padded to a multiple of this, so that loops vectorize fully.
constexpr std::size_t kTraversalLanes = 16;

constexpr std::size_t pad_traversal_count(std::size_t n_traversals) {
  return ceil_divide(n_traversals, kTraversalLanes) * kTraversalLanes;
}

/// A node in two words, each of the size of the values that it compares.
template <class Real>
struct PackedNode {
  using Bits = std::make_unsigned_t<SameSizeInt<Real>>;
  static constexpr int kFieldBits = 8 * sizeof(Bits) - 2;
  static constexpr Bits kMissingRight = Bits{2} << kFieldBits;
  static constexpr Bits kCategorical = Bits{1} << kFieldBits;
  /// The conditions of lookup tables are never categorical, so they reuse that flag. It means that
  /// the table is invalid if the feature is missing.
  static constexpr Bits kHasMissingConflict = kCategorical;

  /// The bits of a threshold, the first bit of a category bitset, or a leaf's value index.
  Bits operand;
  /// From the highest bit: two flags, the feature, and the offset to the left child. 0 in a leaf.
  Bits fields;
};

/// Up to kMaxTraversals consecutive trees.
struct TreeBatch {
  Range trees;
  bool has_categorical_splits = false;
  bool has_single_output = true;
  std::size_t n_conditions = 0;  ///< Per tree; 0 unless all trees have lookup tables.
  std::size_t first_condition = 0;
};

template <class Real>
struct InterleavedForest {
  /// Returns nothing if a split is oblique or multiway, or a node does not fit in a PackedNode.
  static std::optional<InterleavedForest> compile(TreeSpan trees, const Schema& schema,
                                                  std::size_t n_features, Executor& executor);

  int child_offset_bits;           ///< The width of the lowest field of PackedNode::fields.
  Buffer<PackedNode<Real>> nodes;  ///< Node 0 is a leaf, at which padding traversals start.
  std::vector<std::uint32_t> roots;
  /// A set bit sends a category right. Threshold splits use their outcome as an index into the
  /// first two bits, so that both split types run the same branch-free code.
  std::vector<std::uint8_t> category_bitsets{0b10};
  std::vector<TreeBatch> batches;
  /// The conditions of the lookup tables, by batch, then by condition, then by tree.
  std::vector<typename PackedNode<Real>::Bits> condition_operands, condition_fields;
  std::vector<std::uint16_t> table_entries;  ///< Leaf value indices.
  std::vector<std::size_t> table_offsets;    ///< By tree, into `table_entries`.
};

}  // namespace hornbeam
