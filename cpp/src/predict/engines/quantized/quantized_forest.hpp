// Trees compiled for blocks of binned rows, which reach their leaves without branches or gathers.
// The top of a tree is applied to all rows of a block with SIMD byte operations, and leaves one
// byte of state per row. The tail is the part below the top, if the tree is too large for a byte.
// Each bin column has two copies: missing values are the lowest bin in the first and the highest in
// the second.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/binning/block_binner.hpp"
#include "predict/engines/quantized/threshold_index.hpp"
#include "predict/row_blocks.hpp"
#include "util/buffer.hpp"
#include "util/stream_compaction.hpp"

namespace hornbeam {

static_assert(kBlockRows == kBinningRows);

/// Vector leaves are padded to full SIMD vectors with -0.0, which changes no score when added.
constexpr std::size_t pad_output_count(std::size_t n_outputs) {
  return n_outputs <= 2 ? n_outputs : n_outputs <= 4 ? 4 : ceil_divide(n_outputs, 8) * 8;
}

/// The largest number of leaf values that a kernel holds in registers. The values of each tree
/// start on a cache line, and this many can be read from there.
constexpr std::size_t kMaxRegisterValues = 64;

/// A byte repeated four times. Broadcasting 32 bits from memory needs no shuffle instruction.
using RepeatedByte = std::uint32_t;

/// A row goes right if its bin, in the bin column at byte `column_offset`, is above `max_left_bin`.
struct QuantizedCondition {
  std::uint32_t column_offset;
  RepeatedByte max_left_bin;
};

enum class TopLayout : std::uint8_t {
  /// A LeafLookupTable. The state's bits are the outcomes of its first 8 conditions.
  kLookupTable,
  /// Levels that are padded to a complete tree. The state is the row's node index in its level,
  /// with which a byte shuffle looks up the split.
  kLevels,
  /// TwoLevelSubtrees, for any shape. The leaves of the top are numbered from left to right, and
  /// the state is the number of the leftmost one below the row's node.
  kSubtrees,
};

enum class TailLayout : std::uint8_t {
  kNone,
  kLookupTable,  ///< The conditions of a LeafLookupTable after the first 8.
  kNodes,        ///< TailNodes, which each row traverses separately.
};

/// A split and those of its two children. It moves the rows with `state` down two levels.
struct TwoLevelSubtree {
  QuantizedCondition root, left, right;
  RepeatedByte state;
  /// What going right at each of the splits adds to the state.
  RepeatedByte left_increment, root_increment, right_increment;
};

/// Sixteen nodes of a level, which is the table size of a byte shuffle. Each group is XORed with
/// the previous one, so a row obtains its node by XORing all groups up to its own.
struct alignas(32) LevelNodeGroup {
  /// Indices into the level's column offsets. The sign bit is set if missing values go right.
  std::int8_t columns[16];
  std::int8_t max_left_bins[16];
};

struct QuantizedLevel {
  std::uint32_t first_group, n_groups;
  std::uint32_t first_column, n_columns;  ///< `n_columns` is padded to a multiple of 4.
};

struct TailNode {
  std::uint32_t column_offset;
  /// Adding a row's bin carries out of the low 8 bits exactly if the row goes right, and the higher
  /// bits are then the child's index. A leaf never carries, and has kRemoveBit and its value index.
  std::uint32_t transition;
};

/// One way to evaluate a tree. Its indices refer to the arrays of the QuantizedForest.
struct TreePlan {
  TopLayout top = TopLayout::kSubtrees;
  TailLayout tail = TailLayout::kNone;
  Range top_steps;  ///< In `table_conditions`, `levels` or `subtrees`, according to `top`.
  std::size_t n_tail_conditions = 0;
  std::size_t first_tail_root = 0;  ///< With TailLayout::kNodes, which has a root for each state.
  std::size_t first_value = 0;      ///< With any other tail.
  std::size_t n_leaves = 0;
};

struct QuantizedTree {
  const Tree* source;
  TreePlan fastest_plan;
  TreePlan fallback_plan;  ///< For blocks that cannot use lookup tables.
  std::vector<TailNode> tail_nodes;
};

struct ByteVectorInfo {
  std::size_t size;
  bool has_shuffle;  ///< TopLayout::kLevels is slow without a byte shuffle instruction.
};

struct QuantizedForest {
  /// `trees` must have only threshold splits, and must outlive the result. Returns nothing if they
  /// are too large, or if binning would cost more than it saves.
  static std::optional<QuantizedForest> compile(TreeSpan trees, std::size_t n_features,
                                                ByteVectorInfo vector_info, Executor& executor);

  /// The distance in bytes from a bin column to its second copy.
  std::size_t second_copy_offset() const { return bin_columns.size() * kBlockRows; }

  std::vector<BinColumn> bin_columns;
  std::vector<QuantizedTree> trees;
  std::vector<QuantizedCondition> table_conditions;
  std::vector<QuantizedLevel> levels;
  std::vector<LevelNodeGroup> level_groups;
  std::vector<std::uint32_t> level_column_offsets;
  std::vector<TwoLevelSubtree> subtrees;
  std::vector<std::uint32_t> tail_roots;
  Buffer<double> leaf_values;
  /// A cost estimate, which matters only if the implicit engine supports the trees.
  bool is_slower_than_implicit = false;
};

}  // namespace hornbeam
